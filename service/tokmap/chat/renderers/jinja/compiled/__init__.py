"""Compiles a template to one Python function, which is several times faster than Jinja and counts its cost.

The function runs under a budget of time and bytes, and stops when that is spent. It gives Jinja's text, or
the error that the template raises on purpose. It may also raise anything else for any reason: Jinja then
renders the chat, or explains the failure. So it needs no error messages, one undefined value serves for all,
and an operation that is rare or hard to bound is simply left out.

Three rules keep the work between two checks of the clock about linear in the budget and the chat's size:

- Every loop, macro and lazy filter reads the clock for each item or call.
- An operation whose result can be many times larger than its operands is charged to the budget before it
  runs. Any other that makes a value is charged after.
- A value that may contain another many times over is measured before it is compared, hashed or written.
"""
