"""Text to unit vectors, and reranking."""

SEARCH_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RERANK_MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
