"""Which message each part of a template's text belongs to.

`notes` runs the template and notes which message its loops were at when it wrote each part. That is nearly
the answer. `markers` learns from a few tiny chats how this template opens and ends a turn, and with those
`turns` places what is written outside the loops, or with a neighbouring message, and finds the model's part.
"""
