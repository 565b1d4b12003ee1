"""Runs a coroutine at once, and makes a task for it only if it has to wait. Most requests never do.

Until its first wait the coroutine is in no task, so `asyncio.timeout` and whatever else asks for the current
task must come after one, such as `await asyncio.sleep(0)`.
"""

import asyncio
from collections.abc import Coroutine, Generator
from typing import Any

_FINISHED = object()


def start(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
    steps = coroutine.__await__()
    awaited = next(steps, _FINISHED)
    return None if awaited is _FINISHED else asyncio.create_task(_Begun(steps, awaited))


class _Begun(Coroutine[Any, Any, None]):
    """Shows the task what the coroutine is already waiting for, and then is that coroutine."""

    def __init__(self, steps: Generator[Any, Any, None], awaited: Any) -> None:
        self._steps, self._unshown = steps, [awaited]

    def send(self, value: Any) -> Any:
        return self._unshown.pop() if self._unshown else self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        if self._unshown and (future := self._unshown.pop()):
            future.cancel()
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    def __await__(self) -> Generator[Any, Any, None]:
        return self._steps
