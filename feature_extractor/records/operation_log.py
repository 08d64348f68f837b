"""Operations as CSV or JSON lines. A device or object is put into words once, however many rows have it."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.protocols.operation import Action, AppProtocol, Outcome
from feature_extractor.records import cells
from feature_extractor.records.operation_text import device_text, object_text
from feature_extractor.records.sheet import ADDRESS, MOST_ROWS, MOST_WORDS, WORD, Sheet

Operations = NDArray[Any]
Integers = NDArray[np.int64]

_WHOLE, _MICROSECONDS = 0, 6
_NOTATIONS = {
    "ts": _MICROSECONDS, "src_ip": ADDRESS, "src_port": _WHOLE, "dst_ip": ADDRESS, "dst_port": _WHOLE,
    "protocol": WORD, "client": _WHOLE, "device": WORD, "action": WORD, "code": _WHOLE, "object": WORD,
    "points": _WHOLE, "size": _WHOLE, "outcome": WORD,
}  # fmt: skip
COLUMNS = tuple(_NOTATIONS)
_FIELDS = {"src_ip": "src", "dst_ip": "dst", "protocol": "app_protocol"}  # the others have the column's name
_ENUMS = {"protocol": AppProtocol, "action": Action, "outcome": Outcome}
_MULTIPLIER = np.frombuffer(os.urandom(8), np.int64) | 1  # secret, so that no sender can choose collisions


def _mixed(keys: Integers, values: NDArray[Any]) -> Integers:
    product = keys * _MULTIPLIER
    return (product ^ product >> 32) * _MULTIPLIER + values


def _device_keys(rows: Operations) -> Integers:
    return rows["device"] + rows["app_protocol"]


def _object_keys(rows: Operations) -> Integers:
    kinds = rows["code"].astype(np.int64) << 9 | rows["app_protocol"] << 1 | rows["hidden"]
    keys = _mixed(rows["object"], kinds)
    if len(named := np.flatnonzero((rows["name_size"] > 0) & ~rows["titled"])):
        with_names = _mixed(keys[named], rows["name_size"][named])
        for part in rows["name"][named].view(np.int64).T:
            with_names = _mixed(with_names, part)
        keys[named] = with_names
    return keys


class _Words:
    """The sheet's words for one column, by a key that is equal where the column's text is."""

    def __init__(self, keys_of: Callable[[Operations], Integers], text_of: Callable[[Any], str]) -> None:
        self._keys_of, self._text_of = keys_of, text_of
        self.forget()

    def forget(self) -> None:
        self._keys, self._numbers = np.empty((2, 0), np.int64)  # sorted by key

    def numbers(self, rows: Operations, sheet: Sheet) -> Integers:
        keys, key_of_row = np.unique(self._keys_of(rows), return_inverse=True)
        places = self._keys.searchsorted(keys)
        is_new = places == self._keys.searchsorted(keys, side="right")
        if is_new.any():
            examples = np.empty(len(keys), np.intp)
            examples[key_of_row] = np.arange(len(rows))
            first = sheet.add_words([self._text_of(rows[example]) for example in examples[is_new].tolist()])
            self._keys = np.insert(self._keys, places[is_new], keys[is_new])
            self._numbers = np.insert(self._numbers, places[is_new], np.arange(first, sheet.word_count))
            places = self._keys.searchsorted(keys)
        return self._numbers[places][key_of_row]


class OperationLog:
    def __init__(self, style: cells.TableFormat) -> None:
        self._sheet = sheet = Sheet(_NOTATIONS, style)
        self._first_words = {
            column: sheet.add_words([member.name.lower() for member in enum]) - min(enum)
            for column, enum in _ENUMS.items()
        }
        self._fixed_words = sheet.word_count
        self._words = {
            "device": _Words(_device_keys, device_text),
            "object": _Words(_object_keys, object_text),
        }

    def texts(self, rows: Operations) -> Iterator[memoryview]:
        """In the order in which they were asked. Each piece is valid until the next."""
        order = rows["ts"].argsort(kind="stable")
        for start in range(0, len(rows), MOST_ROWS):
            yield self._text(rows.take(order[start : start + MOST_ROWS]))

    def _text(self, rows: Operations) -> memoryview:
        sheet = self._sheet
        if sheet.word_count + len(self._words) * len(rows) > MOST_WORDS:
            sheet.word_count = self._fixed_words
            for words in self._words.values():
                words.forget()
        for column in COLUMNS:
            values = rows[_FIELDS.get(column, column)]
            if column == "ts":
                values = values // 1000
            elif column in self._words:
                values = self._words[column].numbers(rows, sheet)
            elif column in _ENUMS:
                values = values.astype(np.int64) + self._first_words[column]
            sheet.put(column, values)
        return sheet.text(len(rows))
