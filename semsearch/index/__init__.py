"""Chunking, the SQLite store, FAISS, keywords, sync and search."""
