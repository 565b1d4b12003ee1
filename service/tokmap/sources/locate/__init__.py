"""Finds a source's files. It parses nothing, so serving may import it."""
