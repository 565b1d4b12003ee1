"""The HTTP layer: the FastAPI application, the faster `shortcut` around it, listening and shutting down."""
