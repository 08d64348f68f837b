"""Integers out of bytes. Network byte order unless the name says otherwise."""

from typing import Any

import numpy as np

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes

signed: Any = np.int64
unsigned: Any = np.uint64


# `lowering` turns each of these five into one bounds check and one load.
def u8(data: Bytes, at: int) -> int:
    return big_endian(data, at, 1)


def u16(data: Bytes, at: int) -> int:
    return big_endian(data, at, 2)


def u32(data: Bytes, at: int) -> int:
    return big_endian(data, at, 4)


def u32_little(data: Bytes, at: int) -> int:
    return little_endian(data, at, 4)


def i64(data: Bytes, at: int) -> int:
    return big_endian(data, at, 8)


@kernel
def big_endian(data: Bytes, at: int, size: int) -> int:
    value = 0
    for index in range(at, at + size):
        value = value << 8 | u8(data, index)
    return value


@kernel
def little_endian(data: Bytes, at: int, size: int) -> int:
    value = 0
    for index in range(size):
        value |= u8(data, at + index) << 8 * index
    return value


@kernel
def copy_bytes(target: Bytes, at: int, source: Bytes) -> int:
    """Copy as much of `source` as fits, and say how much that was."""
    room = target[at:]
    size = min(len(room), len(source))
    for index in range(size):
        room[index] = source[index]
    return size
