"""Requests in other APIs, turned into chats as vLLM turns them."""
