"""An agent's change to the weights, as it is sent: int8 with a scale per block, or float32."""

from dataclasses import dataclass

import numpy as np

from feature_extractor.errors import InputError
from models.archive import pack, unpacked
from models.bundle import Bundle
from models.schema import Floats

KIND = "model update"
BLOCK = 256  # weights that share a scale
MAX_ROWS = 10**9
MAX_CHANGE = 1e6  # far beyond any training, and small enough that sums of squares stay finite
_LEVELS = 127
_HEADER_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Update:
    change: Floats  # in the order of Bundle.vector
    rows: int  # as claimed by the sender


def encode_update(bundle: Bundle, update: Update, quantize: bool = True) -> tuple[bytes, Floats]:
    """The bytes to send, and what rounding lost of the change."""
    description = {"base": bundle.digest, "rows": update.rows}
    change = update.change.astype(np.float32)
    if not quantize:
        return pack(KIND, description, {"values": change}), np.zeros_like(change)
    peaks = np.maximum.reduceat(np.abs(change), np.arange(0, len(change), BLOCK))
    scales = np.maximum(peaks / _LEVELS, np.finfo(np.float32).tiny)
    steps = _per_weight(scales, len(change))
    values = np.rint(change / steps).astype(np.int8)
    return pack(KIND, description, {"values": values, "scales": scales}), change - values * steps


def max_update_bytes(bundle: Bundle) -> int:
    return 4 * bundle.parameters + _HEADER_BYTES


def decode_update(bundle: Bundle, data: bytes) -> Update:
    """Raises InputError, with the reason, unless the bytes are a usable change to this very bundle."""
    if len(data) > max_update_bytes(bundle):
        raise InputError("the update is larger than the model")
    with unpacked(KIND, data) as (description, arrays):
        rows, values = description["rows"], arrays["values"]
        if description["base"] != bundle.digest:
            raise InputError("the update was trained from another model")
        if type(rows) is not int or not 0 < rows <= MAX_ROWS:
            raise InputError("the update claims no samples, or an impossible number")
        if values.shape != (bundle.parameters,) or values.dtype not in (np.int8, np.float32):
            raise InputError("the update has the wrong shape")
        if values.dtype == np.int8:
            if arrays["scales"].shape != (-(-len(values) // BLOCK),) or arrays["scales"].dtype != np.float32:
                raise InputError("the update has the wrong shape")
            values = values * _per_weight(_bounded(arrays["scales"]), len(values))
        return Update(_bounded(values), rows)


def _bounded(values: Floats) -> Floats:
    if not np.abs(values).max() <= MAX_CHANGE:
        raise InputError("the update holds NaN, infinite or absurdly large values")
    return values


def _per_weight(scales: Floats, count: int) -> Floats:
    return np.repeat(scales, BLOCK)[:count]
