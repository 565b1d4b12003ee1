"""A chat's one way to its ids, for the server and for Python."""
