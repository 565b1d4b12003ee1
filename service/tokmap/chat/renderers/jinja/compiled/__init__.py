"""A template as one Python function, which is several times faster than Jinja's and runs under a budget.

The function gives Jinja's text or the template's own refusal. It may also raise anything else for any
reason: Jinja then renders the chat, or explains the failure. So it needs no error messages, one undefined
value serves for all, and an operation that is rare or hard to bound is simply left out.

Between two readings of the clock lies work that is about linear in the budget's bytes and the chat's size:

- Every loop, macro and lazy filter reads the clock for each item or call.
- An operation that can make more than a small multiple of its operands is charged before it runs. Any other
  that makes something is charged after.
- A value that may hold another many times is weighed before it is compared, hashed or written.
"""
