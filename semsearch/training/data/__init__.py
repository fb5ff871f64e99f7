"""Decide which rows are trained on, in which batches, and which are held out."""
