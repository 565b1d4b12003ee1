"""Decides whether there is room for a request, and which process runs it."""
