"""Conversations, the formats that write them as prompts, and the sizes of pictures."""
