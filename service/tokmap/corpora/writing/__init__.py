"""Encoding a corpus, and writing its ids as .npy or Parquet files."""
