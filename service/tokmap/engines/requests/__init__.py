"""The requests of the three chat APIs, as far as their fields can change a prompt."""
