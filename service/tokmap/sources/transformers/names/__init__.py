"""Which tokenizer class transformers gives a model, by the names in its configs."""
