"""A `cached_property` that takes no lock.

In Python 3.11 the standard one holds a lock while it computes. A process that forks at that moment leaves its
child with a lock that no thread will release, and the child hangs when it reads the same property.
"""

import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:

    class cached_property:
        def __init__(self, compute):
            self._compute, self.__doc__ = compute, compute.__doc__

        def __set_name__(self, owner, name):
            self._name = name

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            # Two threads may both compute it, and then both get the first result.
            return instance.__dict__.setdefault(self._name, self._compute(instance))
