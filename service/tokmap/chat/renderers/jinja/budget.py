"""What a caller lets one rendering spend. Importing this does not import Jinja."""

from typing import NamedTuple


class Budget(NamedTuple):
    seconds: float
    # For the prompt and every value made on the way, freed or not. A character counts as one byte.
    bytes: int


class OverBudget(Exception):
    """The chat was not rendered within the budget. Without one, it gives its prompt or its error."""
