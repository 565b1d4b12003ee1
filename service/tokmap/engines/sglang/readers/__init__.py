"""How SGLang hands a chat to each of its formats."""
