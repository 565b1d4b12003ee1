"""Which message each part of a prompt belongs to, and which parts the model itself would have written.

A format reports this only while `trace.of` runs it, so an ordinary rendering does none of the work.
"""
