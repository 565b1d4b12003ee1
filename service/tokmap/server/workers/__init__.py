"""The pool of worker processes, its wire, and the zygote that forks them."""
