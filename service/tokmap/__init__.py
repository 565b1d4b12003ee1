"""Compile a tokenizer once, then memory-map it."""
