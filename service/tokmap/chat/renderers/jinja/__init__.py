"""Chat templates, run as transformers runs them."""
