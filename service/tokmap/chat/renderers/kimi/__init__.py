"""The formats of Moonshot's Kimi models, whose folders describe them in Python code."""
