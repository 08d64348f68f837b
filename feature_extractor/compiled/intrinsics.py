"""Machine operations that Python has no spelling for. `lowering` supplies their code."""

from enum import IntEnum
from typing import TypeVar

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes

Member = TypeVar("Member", bound=IntEnum)
COMPARED_AT_ONCE = 16


def clear(record: object) -> None:
    """Zero a record."""


def copy(target: object, source: object) -> None:
    """Copy a record as a block, where assignment would move one byte at a time."""


def copy_from_c(target: Bytes, address: int) -> None:
    """Fill `target` from memory that a C library owns."""


def call_c(function: int, first: object, second: object, data: Bytes) -> int:  # type: ignore[empty-body]
    """Call the C function at this address with pointers to two records and some bytes. It returns an int."""


def prefetch(array: object, index: int) -> None:
    """Start fetching an element into the cache. The tables outgrow it, and waiting is the main cost."""


def matches(words: object, at: int, mask: int, value: int) -> int:  # type: ignore[empty-body]
    """A bit for each of the COMPARED_AT_ONCE Int32 from `at` on, set if under the mask it equals `value`."""


def lowest_bit(bits: int) -> int:  # type: ignore[empty-body]
    """The number of the lowest bit that is set."""


def accumulate(totals: object, changes: object) -> None:
    """Add one record of Float32 fields to another, all at once. No total goes below zero."""


def scale(totals: object, factor: float) -> None:
    """Multiply a record of Float32 fields, all at once. What falls below a millionth becomes zero."""


def folded_product(left: int, right: int) -> int:  # type: ignore[empty-body]
    """The two halves of the 128-bit product, xored."""


def member(enum: type[Member], value: int) -> Member:
    """What numba lacks: an enum's member by its value."""
    return enum(value)


@kernel
def mix(secret: int, left: int, right: int) -> int:
    """A keyed hash of two words. A sender who does not know `secret` cannot choose collisions."""
    other_secret = folded_product(secret, 0x1E3779B97F4A7C15)
    return folded_product(folded_product(left ^ secret, right ^ other_secret), 0x2545F4914F6CDD1D)
