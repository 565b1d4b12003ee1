"""Where a request runs, and whether it is admitted."""
