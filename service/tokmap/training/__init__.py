"""Learning a vocabulary from a corpus."""
