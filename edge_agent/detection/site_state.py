"""What the baseline and the rules have learned of a site, on disk.

The file `baseline` holds everything, and is written seldom, because flash wears. In between,
`baseline.recent` holds the site's age and the entries that have changed since.
"""

import json
import logging
import math
import secrets
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edge_agent.detection.baseline import version1
from edge_agent.detection.baseline.site import Baseline
from edge_agent.detection.baseline.site_tables import STORED_TABLES, Rows
from edge_agent.detection.site_age import HOUR, SiteAge
from feature_extractor.compiled.layout import allocate
from feature_extractor.errors import InputError
from feature_extractor.relations.tables import Binding, Device, Host, Relation
from feature_extractor.system.files import write_atomically
from models.archive import naming, pack, unpacked

log = logging.getLogger(__name__)

_KIND, _LAYOUT = "site baseline", 2
_RECORDS = dict(zip(STORED_TABLES, (Host, Device, Binding, Relation), strict=True))
_NOT_STORED = {
    "key",
    "next_free",
    "unlisted",
    "is_unsaved",
    "is_unsent",
    "news",
    "last_told",
    "load",
    "minute",
}
# With these, a site of 100,000 meters writes some 10 MB a day, and no flood of junk more than 50 MB.
_WHOLE_EVERY, _WHOLE_AT_MOST_EVERY = 6 * HOUR, 3 * HOUR
_MOST_RECENT = 4096  # entries of each table, the most established first


class Stored(Protocol):
    """Something small that is saved with the baseline, as JSON."""

    def describe(self) -> Any: ...

    def restore(self, described: Any, /) -> None: ...


def _columns(rows: Rows, prefix: str) -> dict[str, Rows]:
    """A view of each stored field, by its dotted name."""
    if not rows.dtype.names:
        return {prefix: rows}
    fields = (
        _columns(rows[name], f"{prefix}.{name}") for name in rows.dtype.names if name not in _NOT_STORED
    )
    return {name: column for field in fields for name, column in field.items()}


def _deflated(data: bytes) -> Rows:
    return np.frombuffer(zlib.compress(data, 1), np.uint8)


def _packed(facts: Mapping[str, Any], columns: Mapping[str, Rows]) -> bytes:
    """Each part is deflated, which also gives it a checksum."""
    shapes = {name: (column.dtype.str, column.shape) for name, column in columns.items()}
    arrays = {name: _deflated(column.tobytes()) for name, column in columns.items()}
    arrays["facts"] = _deflated(json.dumps({**facts, "columns": shapes}, default=asdict).encode())
    return pack(_KIND, {"layout": _LAYOUT}, arrays)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Rows]]:
    with naming(path), unpacked(_KIND, path.read_bytes()) as (description, arrays):
        layout = description.get("layout", 1)
        if layout == 1:
            return _from_version_1(description, arrays)
        if layout > _LAYOUT:
            raise InputError("this site baseline was written by a newer release")
        try:
            facts = json.loads(zlib.decompress(arrays["facts"].data))
            return facts, {
                name: np.frombuffer(zlib.decompress(arrays[name].data), dtype).reshape(shape)
                for name, (dtype, shape) in facts["columns"].items()
            }
        except zlib.error as error:
            raise ValueError from error


def _from_version_1(
    description: dict[str, Any], arrays: dict[str, Rows]
) -> tuple[dict[str, Any], dict[str, Rows]]:
    age = float(description["age"])
    facts = {"id": "", "age": age, "learning_began": age, "clients": description["clients"]}
    columns = _columns(version1.meters_as_hosts(arrays), "hosts")
    return facts, columns | {"inherited": version1.trusted_digests(arrays, age)}


def _table(name: str, columns: Mapping[str, Rows]) -> Rows:
    """A field that the file lacks stays zero."""
    rows = allocate(_RECORDS[name], len(columns.get(f"{name}.worth", ())))
    for field, column in _columns(rows, name).items():
        column[...] = columns.get(field, 0)
    rows["is_unsent"] = True
    return rows


def _overlaid(rows: Rows, slots: Rows, changed: Rows) -> Rows:
    is_replacement = slots < len(rows)
    rows[slots[is_replacement]] = changed[is_replacement]
    return np.concatenate([rows, changed[~is_replacement]], dtype=rows.dtype)


class SiteState:
    def __init__(self, folder: Path, age: SiteAge, baseline: Baseline, others: Mapping[str, Stored]) -> None:
        self.damaged: list[str] = []  # the files that were set aside at the start
        self._whole_path, self._recent_path = folder / "baseline", folder / "baseline.recent"
        self._age, self._baseline = age, baseline
        self._others = {"verdicts": baseline.judge.verdicts, **others}
        self._whole_id, self._whole_age = "", -math.inf
        if whole := self._read_or_set_aside(self._whole_path, "the site is learned afresh"):
            recent = self._read_or_set_aside(self._recent_path, "the last few hours of learning are lost")
            self._restore(whole, recent if recent and recent[0]["id"] == whole[0]["id"] else None)

    def _read_or_set_aside(self, path: Path, loss: str) -> tuple[dict[str, Any], dict[str, Rows]] | None:
        try:
            return _read(path) if path.exists() else None
        except InputError as error:
            log.error("%s; it is set aside, and %s", error, loss)
            path.replace(path.with_name(f"{path.name}.unreadable"))
            self.damaged.append(path.name)
            return None

    def save(self) -> None:
        self._baseline.distrust_attackers()
        tables = {name: self._baseline.tables.rows(name) for name in STORED_TABLES}
        most_changed = max(int(rows["is_unsaved"].sum()) for rows in tables.values())
        period = _WHOLE_AT_MOST_EVERY if most_changed > _MOST_RECENT else _WHOLE_EVERY
        if self._age.seconds - self._whole_age >= period:
            self._save_whole(tables)
        else:
            self._save_recent(tables)

    def _save_whole(self, tables: Mapping[str, Rows]) -> None:
        whole_id, baseline = secrets.token_hex(8), self._baseline
        columns = {
            field: column for name, rows in tables.items() for field, column in _columns(rows, name).items()
        }
        if baseline.judge.inheritance:
            columns["inherited"] = baseline.judge.inheritance.digests
        facts = self._facts(whole_id) | {"descriptions": baseline.assets.descriptions}
        write_atomically(self._whole_path, _packed(facts, columns), 0o600)
        self._whole_id, self._whole_age = whole_id, self._age.seconds
        for rows in tables.values():
            rows["is_unsaved"] = False

    def _save_recent(self, tables: Mapping[str, Rows]) -> None:
        columns: dict[str, Rows] = {}
        for name, rows in tables.items():
            slots = np.flatnonzero(rows["is_unsaved"])
            slots = np.sort(slots[(-rows["worth"][slots]).argsort(kind="stable")[:_MOST_RECENT]])
            if len(slots):
                columns |= _columns(rows[slots], name) | {f"{name}.slot": slots}
        write_atomically(self._recent_path, _packed(self._facts(self._whole_id), columns), 0o600)

    def _facts(self, whole_id: str) -> dict[str, Any]:
        return {
            "id": whole_id,
            "age": self._age.seconds,
            "learning_began": self._baseline.learning_began,
            "member_peaks": self._baseline.tables.member_peaks.tolist(),
            **{name: other.describe() for name, other in self._others.items()},
        }

    def _restore(
        self,
        whole: tuple[dict[str, Any], dict[str, Rows]],
        recent: tuple[dict[str, Any], dict[str, Rows]] | None,
    ) -> None:
        (facts, columns), (later_facts, changes) = whole, recent or ({}, {})
        tables = {name: _table(name, columns) for name in STORED_TABLES}
        # A meter that is not among the changes was heard as usual in the meantime.
        tables["hosts"]["heard"] += int(later_facts.get("age", facts["age"]) - facts["age"])
        for name in STORED_TABLES:
            if f"{name}.slot" in changes:
                tables[name] = _overlaid(tables[name], changes[f"{name}.slot"], _table(name, changes))
        facts, baseline = facts | later_facts, self._baseline
        baseline.tables.restore(tables)
        peaks = list(map(tuple, facts.get("member_peaks", ())))
        baseline.tables.member_peaks[: len(peaks)] = peaks
        baseline.assets.descriptions = facts.get("descriptions", {})
        if "inherited" in columns:
            baseline.judge.inheritance = version1.Inheritance(columns["inherited"])
        for name in self._others.keys() & facts.keys():
            self._others[name].restore(facts[name])
        self._age.seconds = facts["age"]
        baseline.resume(facts["learning_began"])
