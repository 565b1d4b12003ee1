"""For each format, how vLLM makes a conversation of a chat."""
