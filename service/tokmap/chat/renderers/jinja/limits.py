"""Limits on the size of a chat template and its output. A template is a program, and often a stranger's."""

# The longest published templates are a tenth of this.
MAX_TEMPLATE_CHARACTERS = 256 * 1024
# About sixteen million tokens.
MAX_PROMPT_CHARACTERS = 64 * 1024 * 1024
