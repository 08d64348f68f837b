"""Connection records as a pandas DataFrame, with the columns that `meterwatch extract` writes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.compiled.layout import SECOND
from feature_extractor.records.addresses import address_text
from feature_extractor.records.batch import TABLE_COLUMNS, RecordBatch
from feature_extractor.records.vocabulary import CATEGORIES

if TYPE_CHECKING:  # the compiler imports every module of this package, also where pandas is not installed
    import pandas


def frame_of(batch: RecordBatch) -> "pandas.DataFrame":
    return _frame({name: _series(name, _values(batch, name)) for name in TABLE_COLUMNS})


def frame_by_time(batches: Iterable[RecordBatch]) -> "pandas.DataFrame":
    """Made a column at a time, so that it needs little more memory than it takes in the end."""
    # Small arrays, once freed, would stay with the process. One large block goes back to the system.
    blocks, dtypes = {name: bytearray() for name in TABLE_COLUMNS}, {}
    for batch in batches:
        for name in TABLE_COLUMNS:
            values = _values(batch, name)
            blocks[name] += values.tobytes()
            dtypes[name] = values.dtype
    order = _series("ts", np.frombuffer(blocks["ts"], dtypes["ts"])).argsort(kind="stable")
    return _frame(
        {
            name: _series(name, np.frombuffer(blocks.pop(name), dtype).take(order))
            for name, dtype in dtypes.items()
        }
    )


def _frame(columns: Mapping[str, Any]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(columns, copy=False)


def _values(batch: RecordBatch, name: str) -> NDArray[Any]:
    field = name.removesuffix("_ip")
    return batch.connections[field] if field in (batch.connections.dtype.names or ()) else batch.column(name)


def _series(name: str, values: NDArray[Any]) -> Any:
    import pandas

    if name == "ts":
        return values // 1000 / (SECOND // 1000)
    if name.endswith("_ip"):
        return _address_texts(values)
    if name in CATEGORIES:
        return pandas.Categorical.from_codes(values.astype(int), CATEGORIES[name])
    if name.endswith("_rate"):
        return values.astype(float).round(2)
    return values.astype(np.int64)


def _address_texts(addresses: NDArray[Any]) -> Any:
    """Each distinct address is put into words once."""
    import pandas

    (highs, _), (lows, _) = pandas.factorize(addresses["high"]), pandas.factorize(addresses["low"])
    codes, distinct = pandas.factorize(highs * len(addresses) + lows)
    examples = np.empty(len(distinct), addresses.dtype)
    examples[codes] = addresses
    return pandas.array(list(map(address_text, examples.tolist())), dtype="str").take(codes)
