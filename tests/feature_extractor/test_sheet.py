"""The compiled writer of tables, against Python's own way to spell each value."""

import json
from itertools import product

import numpy as np

from feature_extractor.compiled.layout import allocate
from feature_extractor.decode.packet import Address
from feature_extractor.protocols.operation import AppProtocol, Operation
from feature_extractor.records import operation_log
from feature_extractor.records.addresses import address_text, address_words
from feature_extractor.records.operation_log import OperationLog
from feature_extractor.records.sheet import ADDRESS, Sheet


def logged(log, rows):
    return [json.loads(line) for text in log.texts(rows) for line in bytes(text).splitlines()]


def test_addresses_with_zeros_in_every_place_and_numbers_of_every_length():
    texts = [":".join(groups) for word in ("ffff", "a0") for groups in product(("0", word), repeat=8)]
    addresses = allocate(Address, len(texts))
    addresses[:] = list(map(address_words, texts))
    numbers = np.resize([sign * 10**power - 1 for power in range(19) for sign in (1, -1)], len(texts))
    sheet = Sheet({"number": 0, "address": ADDRESS}, "jsonl")
    sheet.put("number", numbers)
    sheet.put("address", addresses)
    assert list(map(json.loads, bytes(sheet.text(len(texts))).splitlines())) == [
        {"number": number, "address": address_text(words)}
        for number, words in zip(numbers.tolist(), addresses.tolist(), strict=True)
    ]


def test_objects_that_differ_only_in_name_keep_their_names():
    names, rows = [b"a.bin", b"b.bin", b"a.bin", b"\x01" * 64], allocate(Operation, 4)
    rows["app_protocol"], rows["object"] = AppProtocol.DNP3, 1
    for row, name in zip(rows, names, strict=True):
        row["name"][: len(name)], row["name_size"] = list(name), len(name)
    objects = [line["object"] for line in logged(OperationLog("jsonl"), rows)]
    assert objects == [f"file {name.decode()}" for name in names]


def test_more_objects_than_are_remembered(monkeypatch):
    monkeypatch.setattr(operation_log, "MOST_ROWS", 100)
    monkeypatch.setattr(operation_log, "MOST_WORDS", 400)
    rows = allocate(Operation, 2000)
    rows["app_protocol"], rows["object"] = AppProtocol.IEC104, np.arange(len(rows)) * 7 % 450 + 1
    objects = [line["object"] for line in logged(OperationLog("jsonl"), rows)]
    assert objects == [f"point {point}" for point in rows["object"]]
