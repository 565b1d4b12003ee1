"""The short cut: HTTP/1.1 straight to the dispatcher, with no task or ASGI message for a quick request."""
