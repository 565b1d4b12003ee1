"""The steps that cut a text into words."""
