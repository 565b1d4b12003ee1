"""What the server counts, and its Prometheus page. No label takes a value from a request."""
