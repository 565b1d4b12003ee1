"""Which Jinja template vLLM gives a chat, and what it takes that template to want."""
