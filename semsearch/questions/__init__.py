"""Ask a language model for questions about an index's passages."""
