"""One reader for each format of vocabulary."""
