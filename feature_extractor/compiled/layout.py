"""Records declared as annotated classes: mypy checks kernels against the class, numba runs on its dtype."""

from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, get_args

import numpy as np
from numpy.typing import NDArray

from feature_extractor.system.memory_tuning import sparse_memory

# Signed throughout, because numba turns a sum of signed and unsigned 64-bit integers into a float.
Bool = Annotated[bool, np.bool_]
Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]
Int64 = Annotated[int, np.int64]
Float32 = Annotated[float, np.float32]
Bytes = NDArray[np.uint8]

CACHE_LINE = 64
_LINED_UP_FROM = 4096  # bytes, from which a field begins on a cache line
_LARGE = 1 << 17  # from this size malloc may clear used memory whole, and NumPy may ask for huge pages
SECOND = 1_000_000_000  # kernels keep time in nanoseconds
NONE = 0  # slot 0 of every table stays unused, so that zeroed memory is an empty table


@cache
def layout(record: type) -> np.dtype:
    """The dtype of a record class. `Annotated[list[X], n]` and `Annotated[Bytes, n]` are inline arrays."""
    fields, size, widest = {}, 0, 1
    for base in reversed(record.__mro__):
        for name, annotation in get_annotations(base).items():
            kind = _field_layout(annotation)
            alignment = CACHE_LINE if kind.itemsize >= _LINED_UP_FROM else kind.alignment
            offset = size + -size % alignment
            fields[name], size, widest = (kind, offset), offset + kind.itemsize, max(widest, alignment)
    kinds, offsets = map(list, zip(*fields.values(), strict=True))
    described: Any = {
        "names": [*fields],
        "formats": kinds,
        "offsets": offsets,
        "itemsize": size + -size % widest,
    }
    return np.dtype(described, align=True)


def _field_layout(annotation: Any) -> np.dtype:
    if isinstance(annotation, type):
        return layout(annotation)
    declared, detail = get_args(annotation)
    if not isinstance(detail, int):
        return np.dtype(detail)
    element = np.dtype(np.uint8) if declared == Bytes else _field_layout(get_args(declared)[0])
    return np.dtype((element, (detail,)))


def allocate(record: type, count: int = 1) -> NDArray[Any]:
    """Zeroed records. The system backs them with memory only as they are touched."""
    size = count * layout(record).itemsize
    if size < _LARGE:
        return np.zeros(count, layout(record))
    return np.frombuffer(sparse_memory(size), layout(record))
