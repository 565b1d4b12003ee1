"""Rendering that knows which of the prompt's characters came from the request.

The template sees the request's real text, so the prompt is the same as for a trusted chat.
"""
