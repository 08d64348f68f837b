"""How long work on the store says how far it has come. The command line shows it."""

from typing import Protocol

BYTES = "byte"


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int | None, unit: str) -> None: ...


def unseen(stage: str, done: int, total: int | None, unit: str) -> None:
    """For work that nobody watches."""
