"""Compares tokmap's ids with a reference library's or a running engine's."""
