"""Decide whether the trained model is better, describe it, and save it."""
