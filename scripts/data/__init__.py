"""The tests' tokenizers, chat templates and text, from public sources. Each keeps its own licence."""
