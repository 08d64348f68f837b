"""`meterwatch extract`: a capture as a table of connections, operations or hosts."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from feature_extractor.errors import InputError
from feature_extractor.records import cells
from feature_extractor.records.batch import RecordBatch
from feature_extractor.records.export import Exporter, Format, header_of
from feature_extractor.sensor import Sensor
from meterwatch.output_files import refuse_capture
from meterwatch.progress import bar_aside
from meterwatch.reading import Reading

if TYPE_CHECKING:
    from edge_agent.detection.baseline.asset_log import AssetLog
    from meterwatch.side_by_side import Text


def add_captures(parser: ArgumentParser) -> None:
    parser.add_argument(
        "captures",
        type=Path,
        nargs="+",
        metavar="CAPTURE",
        help="pcap or pcapng files (gzip too), folders, or - for standard input.",
    )
    parser.add_argument(
        "--workers",
        type=_count,
        metavar="N",
        help="Cores to use. Default: one for a file, and for several as many as there is spare memory for.",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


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


def extract(captures: list[Path], output: Path | None, style: Format, log: str, workers: int | None) -> None:
    """Write a row for each connection (with the 41 KDD features), each request to a device, or each host."""
    if output is not None and str(output) == "-":
        output = None
    if output:
        refuse_capture(output)
    if style == "kdd" and log != "connections":
        raise InputError(f"--format kdd is for connections only; write {log} as csv or jsonl")
    with Reading(captures, partial(_sensor_for, log), workers=workers) as reading:
        header, texts = _table(reading, log, style)
        first = next(texts, b"")  # so that input that cannot be read leaves an existing output as it was
        with output.open("wb") if output else open(sys.stdout.fileno(), "wb", closefd=False) as destination:
            for text in chain([header, first], texts):
                with bar_aside(destination):
                    destination.write(text)
    reading.summarise()


def _sensor_for(log: str) -> Sensor:
    sensor = Sensor(final_only=log == "connections")
    if log != "connections":
        sensor.limit_to(())
    return sensor


def _table(reading: Reading, log: str, style: Format) -> tuple[bytes, Iterator["Text"]]:
    """Its header, and its rows."""
    if log == "connections" or style == "kdd":
        return header_of(style), reading.texts(lambda batches: map(Exporter(style).text, batches))
    if log == "operations":
        from feature_extractor.records.operation_log import COLUMNS

        return cells.header(COLUMNS, style), reading.texts(partial(_operations, style))
    from edge_agent.detection.baseline.asset_log import AssetLog

    return cells.header(AssetLog.COLUMNS, style), _assets(AssetLog(), style, reading.batches())


def _operations(style: cells.TableFormat, batches: Iterable[RecordBatch]) -> Iterator["Text"]:
    from feature_extractor.records.operation_log import OperationLog

    log = OperationLog(style)
    for operations in map(attrgetter("operations"), batches):  # lets go of each batch before the next
        yield from log.texts(operations)


def _assets(log: "AssetLog", style: cells.TableFormat, batches: Iterable[RecordBatch]) -> Iterator["Text"]:
    for batch in batches:
        log.add(batch)
    yield cells.lines(log.COLUMNS, log.rows(), style)
