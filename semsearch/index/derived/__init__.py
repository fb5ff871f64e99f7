"""The search files that are derived from the database: tantivy's keywords and FAISS's vectors."""
