"""Corpora: reading documents from files as people keep them, and writing their ids."""
