"""DeepSeek V3.2, which SGLang writes in its own code, and V4 and V4.1, for which it uses a library."""
