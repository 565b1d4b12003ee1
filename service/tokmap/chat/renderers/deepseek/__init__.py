"""DeepSeek's formats, which are written in code."""
