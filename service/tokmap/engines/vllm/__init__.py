"""All that is true of vLLM and not of other engines."""
