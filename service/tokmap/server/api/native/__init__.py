"""tokmap's own protocol."""
