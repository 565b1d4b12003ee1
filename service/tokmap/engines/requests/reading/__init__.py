"""Reads a request from its JSON: strictly, as leniently as the engines do, or quickly if it is long."""
