"""The operations, grouped by protocol. An operation is the function that answers one route."""
