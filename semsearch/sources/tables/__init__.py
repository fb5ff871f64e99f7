"""Readers and writers for the formats in which each row is a document."""
