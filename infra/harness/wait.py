"""Waiting for a condition, with deadlines that suit a busy machine."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(probe: Callable[[], T | None], what: str, seconds: float = 180) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    pause = 0.05
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 2)
    return value
