"""The short cut: tokmap's own HTTP/1.1 protocol class for uvicorn, which bypasses the FastAPI application.

For a quick request, an asyncio task and ASGI's messages would cost more than tokenizing does.
"""
