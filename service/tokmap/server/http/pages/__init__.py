"""What a browser asks for: the page, and the documentation of the routes."""
