"""vLLM's protocol."""
