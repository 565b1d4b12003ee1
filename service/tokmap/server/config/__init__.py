"""What the operator sets: flags, the config file, the log and the container's limits."""
