"""Work on a whole corpus: learning a vocabulary from it, and writing its ids."""
