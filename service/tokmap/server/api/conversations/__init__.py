"""tokmap's own operations on whole conversations, which may be requests of any API."""
