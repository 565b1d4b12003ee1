"""What is being served, and replacing it while the server runs."""
