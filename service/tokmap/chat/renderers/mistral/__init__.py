"""Mistral's own format, which mistral-common defines for each version of a tokenizer file."""
