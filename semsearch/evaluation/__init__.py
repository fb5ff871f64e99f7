"""Data shapes and their metrics."""
