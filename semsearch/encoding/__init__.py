"""Text to unit vectors, and reranking."""

SEARCH_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
JUDGE_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
RERANK_MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
