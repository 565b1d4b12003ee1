"""What transformers makes of a model folder: its configs and its tokenizer classes."""
