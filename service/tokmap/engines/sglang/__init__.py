"""All that is true of SGLang and not of other engines."""
