"""Runs slow steps, such as imports, on a thread of their own, so that the event loop goes on answering."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

# Hold it while importing: a child forked in the middle of an import would inherit that module's lock.
no_fork = threading.Lock()
os.register_at_fork(
    before=no_fork.acquire,
    after_in_parent=no_fork.release,
    after_in_child=no_fork.release,
)


def start(step: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, the thread does not delay the end of the process."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tokmap", daemon=True).start()
    return future
