"""The FastAPI application, the short cut before it, listening and shutting down."""
