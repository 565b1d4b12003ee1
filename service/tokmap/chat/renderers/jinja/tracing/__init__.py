"""Finds which message each part of a template's output belongs to.

`notes` runs the template and records which message its loops were at when it wrote each part. That is nearly
the answer. `markers` learns from a few tiny chats how this template opens and ends a turn. With those,
`turns` assigns the text that was written outside the loops or with a neighbouring message, and finds the
parts that the model would have written.
"""
