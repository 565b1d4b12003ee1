"""Each renderer turns a conversation into a prompt."""
