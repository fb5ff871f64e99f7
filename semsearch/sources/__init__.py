"""Files and tables to documents and rows."""
