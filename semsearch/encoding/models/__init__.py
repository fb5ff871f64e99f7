"""Find a model's files, identify them, and cache what is derived from them."""
