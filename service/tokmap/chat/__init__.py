"""Chats to prompts, as a vLLM engine makes them."""
