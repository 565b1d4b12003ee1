"""The HTTP service: a front process that moves bytes, and workers that tokenize."""
