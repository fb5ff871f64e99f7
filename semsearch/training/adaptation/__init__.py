"""Train an index's model on the index's own passages."""
