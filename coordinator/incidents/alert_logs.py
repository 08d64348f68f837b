"""Turns another detector's alerts into labels: Suricata's EVE JSON, or Zeek's notice log as JSON or text."""

import csv
import gzip
import json
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from coordinator.incidents.labels import MAX_SPAN_SECONDS
from coordinator.incidents.verdicts import AttackClass
from coordinator.store.fields import LAST_MOMENT
from feature_extractor.errors import InputError

MAX_LABELS = 1000  # a gateway keeps 1,024
MAX_LINE_CHARACTERS = 1 << 24
# An alert comes once a threshold is crossed, and is then suppressed while the attack goes on.
MARGIN_SECONDS = 600

# The descriptions in Suricata's classification.config, and the notices of Zeek's own scripts.
_NAMES: dict[AttackClass, tuple[str, ...]] = {
    "probe": (
        "Attempted Information Leak", "Information Leak", "Large Scale Information Leak",
        "Detection of a Network Scan", "Scan::Address_Scan", "Scan::Port_Scan", "Scan::Random_Scan",
        "Traceroute::Detected",
    ),
    "dos": ("Attempted Denial of Service", "Denial of Service", "Detection of a Denial of Service Attack"),
    "r2l": (
        "Attempted User Privilege Gain", "Unsuccessful User Privilege Gain", "Successful User Privilege Gain",
        "Web Application Attack", "Attempt to login by a default username and password",
        "An attempted login using a suspicious username was detected", "SSH::Password_Guessing",
        "FTP::Bruteforcing", "HTTP::SQL_Injection_Attacker", "Heartbleed::SSL_Heartbeat_Attack",
    ),
    "u2r": ("Attempted Administrator Privilege Gain", "Successful Administrator Privilege Gain"),
}  # fmt: skip
_UNSET = ("", "-", None)  # Zeek writes a dash
_TITLE_LINES = 20  # that may stand above a log
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?\t")  # such as #N/A in place of a time, which is no comment
_JSON_ARRAY = re.compile(r"\[\s*(\{|$)")


def _plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split()).rstrip(".")


_CLASSES = {_plain(name): traffic_class for traffic_class, names in _NAMES.items() for name in names}


class Span(NamedTuple):
    start: float
    end: float
    address: str
    traffic_class: AttackClass


@dataclass
class AlertLog:
    spans: list[Span] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # alerts that name no attack or no host, by kind


class _Alert(NamedTuple):
    kind: str
    time: Any
    host: Any


def read_alert_log(path: Path, other_class: AttackClass | None = None) -> AlertLog:
    """A host's alerts of one class make one span while they go on. `other_class` is for unknown kinds."""
    log, minutes = AlertLog(), dict[tuple[str, AttackClass], set[int]]()
    for number, alert in _alerts(path):
        traffic_class = _CLASSES.get(_plain(alert.kind), other_class)
        if traffic_class is None or alert.host in _UNSET:
            log.skipped[alert.kind] += 1
            continue
        try:
            address, time = str(ip_address(str(alert.host).strip())), _epoch_seconds(alert.time)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
        minutes.setdefault((address, traffic_class), set()).add(int(time // 60))
        if len(minutes) > MAX_LABELS:
            break
    for (address, traffic_class), alerting in minutes.items():
        log.spans += (Span(start, end, address, traffic_class) for start, end in _merged(alerting))
    if len(log.spans) > MAX_LABELS:
        raise InputError(f"{path}: its alerts make more than {MAX_LABELS:,} labels; import a part of it")
    log.spans.sort()
    return log


def _merged(minutes: Iterable[int]) -> list[tuple[float, float]]:
    spans: list[tuple[float, float]] = []
    for minute in sorted(minutes):
        start, end = max(60 * minute - MARGIN_SECONDS, 0), 60 * (minute + 1) + MARGIN_SECONDS
        if spans and start <= spans[-1][1] and end - spans[-1][0] <= MAX_SPAN_SECONDS:
            start = int(spans.pop()[0])
        spans.append((start, end))
    return spans


def _epoch_seconds(value: Any) -> float:
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(str(value).strip())
        except ValueError:
            raise ValueError(f"{str(value)[:40]!r} is neither epoch seconds nor an ISO 8601 time") from None
        if moment.tzinfo is None:
            raise ValueError(f"the time {value!r} has no offset from UTC") from None
        seconds = moment.timestamp()
    if not 0 <= seconds < LAST_MOMENT - 2 * MARGIN_SECONDS:
        raise ValueError(f"the time {str(value)[:40]!r} is not in epoch seconds")
    return seconds


def _alerts(path: Path) -> Iterator[tuple[int, _Alert]]:
    columns: list[str] = []
    is_a_log = False
    for number, line in _lines(path):
        if line.startswith('"'):  # as a spreadsheet saves it
            line = "\t".join(next(csv.reader([line[: csv.field_size_limit()]], delimiter="\t")))
        if line.lower().startswith("#fields"):
            columns, is_a_log = line.lower().split()[1:], True
            if not {"ts", "note"} <= set(columns):
                raise InputError(f"{path}, line {number}: not a notice log, which has the fields ts and note")
        elif line.startswith("{"):
            try:
                event = json.loads(line)
            except (ValueError, RecursionError):
                raise InputError(f"{path}, line {number}: not one whole JSON object") from None
            is_a_log |= "event_type" in event or "note" in event
            if alert := _suricata(event) or _zeek(event):
                yield number, alert
        elif columns and (not line.startswith("#") or _SPREADSHEET_ERROR.match(line)):
            cells = [cell.strip().strip('"') for cell in line.split("\t")]
            if len(cells) != len(columns):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} fields between tabs, not {len(columns)}"
                )
            if alert := _zeek(dict(zip(columns, cells, strict=True))):
                yield number, alert
        elif not is_a_log and _JSON_ARRAY.match(line):
            raise InputError(f"{path}: a JSON array; make it one object a line, with `jq -c '.[]'`")
        elif is_a_log and not line.startswith("#"):
            raise InputError(f"{path}, line {number}: not one whole JSON object")
        if not is_a_log and number > _TITLE_LINES:
            break
    if is_a_log:
        return
    raise InputError(
        f"{path}: neither Suricata's EVE (a JSON object a line) nor a Zeek notice log with its #fields"
    )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not empty."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", errors="replace"
        ) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: not UTF-8 text; unpack it, or save it as UTF-8")
                if line.strip():
                    yield number, line.strip()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a complete gzip file") from error


def _suricata(event: dict[str, Any]) -> _Alert | None:
    alert, flow = event.get("alert"), event.get("flow")
    if _plain(event.get("event_type")) != "alert" or not isinstance(alert, dict):
        return None
    # A label is about the host that opened the connection, and an alert may be on the answer.
    client = event.get("dest_ip" if _plain(event.get("direction")) == "to_client" else "src_ip")
    if isinstance(flow, dict):
        client = flow.get("src_ip", client)
    return _Alert(str(alert.get("category") or "no category").strip(), event.get("timestamp"), client)


def _zeek(notice: dict[str, Any]) -> _Alert | None:
    if "note" not in notice:
        return None
    host = notice.get("src") if notice.get("id.orig_h") in _UNSET else notice["id.orig_h"]
    time = notice.get("ts")
    if isinstance(time, int) and LAST_MOMENT <= time < LAST_MOMENT * 1000:  # Zeek's JSON::TS_MILLIS
        time /= 1000
    return _Alert(str(notice["note"]), time, host)
