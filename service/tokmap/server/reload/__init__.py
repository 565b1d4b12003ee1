"""Loading the config and the sources again while the server runs."""
