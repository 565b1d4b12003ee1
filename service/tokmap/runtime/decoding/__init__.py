"""Ids to text, where one call to the kernels will not do: in a stream, in parts, or token by token."""
