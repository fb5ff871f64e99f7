"""Readers for the formats in which a file is one document."""
