"""All that is true of llama.cpp's server and not of other engines."""
