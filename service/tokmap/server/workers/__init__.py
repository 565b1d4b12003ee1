"""The pool of worker processes, the messages sent to them, and the process that forks them (the zygote)."""
