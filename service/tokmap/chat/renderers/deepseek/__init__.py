"""DeepSeek's formats, which vLLM builds in code."""
