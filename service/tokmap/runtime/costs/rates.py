"""What one unit of each kind of work can cost at worst. Every operation's estimate is a sum of these.

`python -m loadtests.rates` measures them. Each leaves room above its measure for slower
machines. The cost of encoding itself depends on the tokenizer, and is in `worst_case`.
"""

from typing import NamedTuple


class Rate(NamedTuple):
    seconds: float
    memory: int


# A byte of text that is made a string, copied and written back, at up to four bytes a character.
TEXT_BYTE = Rate(25e-9, 16)
# A byte of JSON that is parsed. The worst is a list of nested empty lists.
JSON_BYTE = Rate(80e-9, 60)
# An id that passes between a list and an array, or is written as JSON.
ID = Rate(150e-9, 48)
# A JSON value, a word or a token that Python code looks at by itself.
VALUE = Rate(2e-6, 400)
# One text of a batch, or one result of a reply, besides its bytes.
ITEM = Rate(10e-6, 512)
# The same with an Encoding, which is cut, padded or located.
ENCODING = Rate(120e-6, 2560)

# The most bytes of JSON for an id with its comma, and for a byte of text.
ID_JSON, TEXT_JSON = 8, 6
