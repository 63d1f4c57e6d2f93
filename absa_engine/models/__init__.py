"""Our own forward over Hugging Face weights, on packed tokens and a cache of slots."""
