"""What work can cost at worst, in time and memory, so that a server can choose where to run it."""
