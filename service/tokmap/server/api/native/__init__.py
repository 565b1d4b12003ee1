"""tokmap's own routes, such as /encode, as opposed to those that copy another server's."""
