"""What an operator is looking for, and the conditions on indexed columns that it comes down to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, or_, select
from sqlalchemy.orm import aliased

from coordinator.fleet.sites import gateways_at
from coordinator.store.addresses import key_range
from coordinator.store.fields import Form, Line, Moment, Network
from coordinator.store.search_terms import figures_of, words_of
from coordinator.store.tables.incidents import OPEN, Figure, Signature, Status
from federation.protocol.incident import Category, Severity

_STATUSES: dict[str, tuple[Status, ...]] = {
    "all": (*OPEN, "closed", "muted"),
    "unmuted": (*OPEN, "closed"),
    "open": OPEN,
}
_MAX_LISTED_SIGNATURES = 1000
_MAX_TERMS = 12

KeyRange = tuple[bytes, bytes]


class IncidentFilter(Form):
    q: Line | None = Field(
        default=None,
        description="Words and figures of the summary, a kind, an ATT&CK id, an address, a site or `#number`",
    )
    status: Literal["all", "unmuted", "open"] | Status = Field(
        default="all", description="`open` is new or acknowledged"
    )
    site: Line | None = Field(default=None, description="A site or, if none has that name, a gateway")
    gateway: Line | None = None
    assignee: Line | None = None
    category: list[Category] = Field(default_factory=list)
    severity: list[Severity] = Field(default_factory=list)
    address: Network | None = Field(default=None, description="Holds the main source or the main target")
    source: Network | None = None
    target: Network | None = None
    since: Moment | None = None
    until: Moment | None = None


@dataclass
class Criteria:
    """Each entry of a list must hold. `columns` is the table, or index_hints.UNINDEXED."""

    statuses: Sequence[str]
    signatures: Any  # a list of ids, or a query for them
    by_signature: bool  # whether those two leave anything out
    since: float | None
    until: float | None
    assignee: str | None
    number: int | None = None  # with a figure, either one will do
    figures: list[str] = field(default_factory=list)
    gateways: list[list[str]] = field(default_factory=list)
    sources: list[KeyRange] = field(default_factory=list)
    targets: list[KeyRange] = field(default_factory=list)
    addresses: list[KeyRange] = field(default_factory=list)

    def in_time(self, columns: Any) -> list[ColumnElement[bool]]:
        since = [] if self.since is None else [columns.time >= self.since]
        return since + ([] if self.until is None else [columns.time < self.until])

    def of_signature(self, columns: Any) -> ColumnElement[bool]:
        return columns.status.in_(self.statuses) & columns.signature.in_(self.signatures)

    def conditions(self, columns: Any) -> list[ColumnElement[bool]]:
        conditions = self.in_time(columns)
        conditions += [self.of_signature(columns)] if self.by_signature else []
        conditions += [columns.agent_id.in_(gateways) for gateways in self.gateways]
        conditions += [within(columns.source, keys) for keys in self.sources]
        conditions += [within(columns.target, keys) for keys in self.targets]
        conditions += [within(columns.source, keys) | within(columns.target, keys) for keys in self.addresses]
        conditions += [columns.assignee == self.assignee] if self.assignee else []
        with_figures = [_has_figure(columns.number, figure) for figure in self.figures]
        if self.number is None:
            return conditions + with_figures
        return [*conditions, or_(columns.number == self.number, *with_figures)]


def _has_figure(number: Any, figure: str) -> ColumnElement[bool]:
    """Not EXISTS, for which PostgreSQL may first read every incident that has the figure."""
    found = aliased(Figure)
    query = select(found.incident).where(found.incident == number, found.figure == figure)
    return query.correlate_except(found).scalar_subquery().is_not(None)


def within(column: Any, keys: KeyRange) -> ColumnElement[bool]:
    return column == keys[0] if keys[0] == keys[1] else column.between(*keys)


def criteria_of(connection: Connection, wanted: IncidentFilter) -> Criteria:
    statuses = _STATUSES.get(wanted.status, (wanted.status,))
    assignee = wanted.assignee and wanted.assignee.lower()
    criteria = Criteria(statuses, [], wanted.status != "all", wanted.since, wanted.until, assignee)
    criteria.gateways += [gateways_at(connection, wanted.site)] if wanted.site else []
    criteria.gateways += [[wanted.gateway]] if wanted.gateway else []
    criteria.sources += [key_range(wanted.source)] if wanted.source else []
    criteria.targets += [key_range(wanted.target)] if wanted.target else []
    criteria.addresses += [key_range(wanted.address)] if wanted.address else []

    words = _read_search(connection, wanted.q or "", criteria)
    traits: list[ColumnElement[bool]] = [Signature.words.contains(word) for word in words]
    traits += [Signature.category.in_(wanted.category)] if wanted.category else []
    traits += [Signature.severity.in_(wanted.severity)] if wanted.severity else []
    criteria.by_signature |= bool(traits)
    if criteria.by_signature:
        # Listed ids let PostgreSQL judge how common they are.
        query = select(Signature.id).where(*traits)
        listed = connection.scalars(query.limit(_MAX_LISTED_SIGNATURES + 1)).all()
        criteria.signatures = listed if len(listed) <= _MAX_LISTED_SIGNATURES else query
    return criteria


def _read_search(connection: Connection, text: str, criteria: Criteria) -> list[str]:
    """Moves what is a number, a site, an address or a figure into `criteria`, and returns the other words."""
    if number := re.fullmatch(r"(#?)([0-9]{1,9})", text):
        criteria.number = int(number[2])
        criteria.figures += [] if number[1] else [text]
        return []
    if gateways := text and gateways_at(connection, text):
        criteria.gateways.append(gateways)
        return []
    words = []
    for term in text.split()[:_MAX_TERMS]:
        if network := network_meant(term.strip(",;()[]")):
            criteria.addresses.append(key_range(network))
        elif gateways := gateways_at(connection, term):
            criteria.gateways.append(gateways)
        else:
            words += words_of(term)
            criteria.figures += figures_of(term)
    if text and not (words or criteria.figures or criteria.addresses or criteria.gateways):
        criteria.number = 0  # nothing here can be searched for, which must not look like a match
    return words


def network_meant(term: str) -> str | None:
    """Reads an address, one with a port, a network, or the start of an address such as `10.2.`."""
    if start := re.fullmatch(r"((?:[0-9]{1,3}\.){1,2}[0-9]{1,3}|[0-9]{1,3}(?=\.))\.?\*?", term):
        octets = start[1].split(".")
        first_address = ".".join([*octets, "0", "0", "0"][:4])
        term = f"{first_address}/{8 * len(octets)}"
    without_port = re.sub(r"^([0-9.]+)(:[0-9]+|\.)$", r"\1", term)
    try:
        return str(ip_network(without_port.partition("%")[0], strict=False))
    except ValueError:
        return None
