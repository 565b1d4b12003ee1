"""Following a live engine: adopting its settings, comparing ids with it, and passing requests on to it."""
