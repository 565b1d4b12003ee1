"""Chats as llama-server gives them to a Jinja template."""
