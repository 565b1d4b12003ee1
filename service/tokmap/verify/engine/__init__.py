"""Asks a running engine for ids and compares them: for `tokmap verify`, and for a server that follows it."""
