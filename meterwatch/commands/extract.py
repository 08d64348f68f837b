"""`meterwatch extract`: a capture as a table of connections, operations or hosts."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from feature_extractor.capture.files import is_capture
from feature_extractor.errors import InputError
from feature_extractor.sensor import Sensor
from meterwatch.reading import Reading

if TYPE_CHECKING:
    from feature_extractor.records.cells import TableFormat
    from feature_extractor.records.export import Format


def add_captures(parser: ArgumentParser) -> None:
    parser.add_argument(
        "captures",
        type=Path,
        nargs="+",
        metavar="CAPTURE",
        help="pcap or pcapng files (gzip too), folders, or - for standard input.",
    )


def add_arguments(parser: ArgumentParser) -> None:
    add_captures(parser)
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="Write here, not to stdout.")
    parser.add_argument(
        "--format",
        dest="style",
        type=str.lower,
        choices=("csv", "jsonl", "kdd"),
        default="csv",
        help="Default: %(default)s.",
    )
    parser.add_argument(
        "--log",
        type=str.lower,
        choices=("connections", "operations", "assets"),
        default="connections",
        help="What each row stands for. Default: %(default)s.",
    )


def extract(captures: list[Path], output: Path | None, style: "Format", log: str) -> None:
    """Write a row for each connection (with the 41 KDD features), each request to a device, or each host."""
    if output is not None and str(output) == "-":
        output = None
    if output and output.is_file() and is_capture(output):
        raise InputError(f"{output} is a capture; name another file for the records")
    sensor = Sensor(final_only=log == "connections")
    reading = Reading(captures, sensor)
    if log == "connections":
        pieces = _connections(reading, style)
    elif style == "kdd":
        raise InputError(f"--format kdd is for connections only; write {log} as csv or jsonl")
    else:
        sensor.limit_to(())
        pieces = _operations(reading, style) if log == "operations" else _assets(reading, style)
    first = next(pieces)  # so that input that cannot be read leaves an existing output as it was
    with output.open("wb") if output else open(sys.stdout.fileno(), "wb", closefd=False) as destination:
        destination.writelines(chain([first], pieces))
    reading.summarise()


def _connections(reading: Reading, style: "Format") -> Iterator[bytes | memoryview]:
    from feature_extractor.records.export import Exporter

    exporter = Exporter(style)
    for number, batch in enumerate(reading):
        if number == 0:
            yield exporter.header
        yield exporter.text(batch)


def _operations(reading: Reading, style: "TableFormat") -> Iterator[bytes]:
    from feature_extractor.records.operation_log import OperationLog

    log = OperationLog(style)
    for number, batch in enumerate(reading):
        if number == 0:
            yield log.header
        yield log.text(batch.operations)


def _assets(reading: Reading, style: "TableFormat") -> Iterator[bytes]:
    from edge_agent.detection.baseline.asset_log import AssetLog
    from feature_extractor.records import cells

    log = AssetLog()
    for batch in reading:
        log.add(batch)
    yield cells.header(log.COLUMNS, style) + cells.lines(log.COLUMNS, log.rows(), style)
