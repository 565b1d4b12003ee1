"""The tables of the model, which turns a word into ids."""
