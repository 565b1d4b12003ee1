"""A compiled model, and what is done with one: encoding, decoding and streams."""
