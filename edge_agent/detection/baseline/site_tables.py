"""The compiled tables of a site's hosts and relations, as Python uses them."""

import secrets
from collections.abc import Callable, Mapping
from ipaddress import ip_network
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.baseline.news import Load, Terms
from edge_agent.detection.baseline.term_columns import TermColumns
from edge_agent.detection.grouping import fingerprints, joined
from feature_extractor.compiled.layout import allocate
from feature_extractor.records.addresses import Words, address_words
from feature_extractor.records.batch import RecordBatch
from feature_extractor.relations import claims, connections, lookup, operations
from feature_extractor.relations.site import ROWS_AT_ONCE, Sighting, Site
from feature_extractor.relations.tables import Purpose, Role, Standing
from runtime.detection_settings import DetectionSettings, Network
from runtime.detection_settings.services import PORT_PURPOSES, PROTOCOL_PURPOSES, ROLE_NAMES

Rows = NDArray[Any]
Mask = NDArray[np.bool_]

STORED_TABLES = ("hosts", "devices", "bindings", "relations")
# Less than this in a quarter of an hour is never remarkable: a few retries, or an engineer's look around,
# and a meter's firmware several times over.
SURGE_FLOOR = Load(uses=40, bytes=10_000_000)
# The ranges that are not routed on the internet (RFC 6890), but for those reserved for documentation.
_PRIVATE = (
    "10.0.0.0/8", "192.168.0.0/16", "172.16.0.0/12", "100.64.0.0/10", "169.254.0.0/16", "198.18.0.0/15",
    "127.0.0.0/8", "fc00::/7", "fe80::/10", "::1/128",
)  # fmt: skip
_ROLES = {name: role for role, name in ROLE_NAMES.items()}


def is_address(addresses: Rows, address: Words) -> Mask:
    return (addresses["low"] == address[1]) & (addresses["high"] == address[0])


def set_standing(relation: Any, standing: Standing) -> None:
    if relation["standing"] != standing.value:
        relation["standing"], relation["is_unsaved"], relation["is_unsent"] = standing, True, True


def _masked(network: Network) -> tuple[Words, Words]:
    mask = address_words(str(network.netmask))
    if network.version == 4:
        mask = -1, mask[1] | -1 << 32
    return address_words(str(network.network_address)), mask


_PRIVATE_NETWORKS = [(*_masked(ip_network(text)), Role.UNKNOWN) for text in _PRIVATE]


class SiteTables:
    """Rows are views into the tables. They can be written, and are good until the next `observe`."""

    def __init__(self, settings: DetectionSettings) -> None:
        memory = allocate(Site)
        self._site = site = memory[0]
        self._hosts, self._relations = site["hosts"]["slots"], site["relations"]["slots"]
        self._sought = site["terms"]
        self._term_columns: TermColumns | None = None
        self._observe_connections = connections.observe_connections.bind(memory)
        self._observe_operations = operations.observe_operations.bind(memory)
        self._observe_announcements = claims.observe_announcements.bind(memory)
        self._slot_of_host = lookup.slot_of_host.bind(memory)
        self._slot_of_relation = lookup.slot_of_relation.bind(memory)
        self._rename_roles = lookup.rename_roles.bind(memory)
        self._list_stored = lookup.list_stored.bind(memory)
        self.member_peaks: Rows = site["member_peaks"]
        site["secret"] = secrets.randbits(62)
        site["protocol_purposes"][list(PROTOCOL_PURPOSES)] = list(PROTOCOL_PURPOSES.values())
        site["port_purposes"][list(PORT_PURPOSES)] = list(PORT_PURPOSES.values())
        site["port_purposes"][list(settings.metering.ports)] = Purpose.METERING
        self.configure(settings)

    def configure(self, settings: DetectionSettings) -> None:
        self._site["surge_factor"], self._site["surge_floor"] = settings.volume_factor, SURGE_FLOOR
        roles = [
            (network, _ROLES.get(named.role or "", Role.UNKNOWN))
            for named in settings.networks
            for network in named.networks()
        ]
        roles.sort(key=lambda entry: entry[0].num_addresses)
        networks = [(*_masked(network), role) for network, role in roles] + _PRIVATE_NETWORKS
        self._site["networks"][: len(networks)], self._site["network_count"] = networks, len(networks)
        self._apply_settings()

    def _apply_settings(self) -> None:
        """The roles and the relations that the operator names may have changed."""
        self._rename_roles()
        standing = self.rows("relations")["standing"]
        standing[standing == Standing.EXPECTED.value] = Standing.NEW

    def rows(self, table: str) -> Rows:
        held = self._site[table]
        return held["slots"][1 : held["high_water"] + 1]

    @property
    def term_columns(self) -> TermColumns:
        self._term_columns = self._term_columns or TermColumns(self.rows("relations")["terms"])
        return self._term_columns

    @property
    def evicted(self) -> int:
        """Entries that were given up to make room."""
        return sum(int(self._site[table]["evicted"]) for table in STORED_TABLES)

    def host(self, address: Words) -> Any | None:
        self._sought["client"] = address
        slot = self._slot_of_host()
        return self._hosts[slot] if slot else None

    def relation(self, terms: Terms) -> Any | None:
        self._site["terms"] = terms
        slot = self._slot_of_relation()
        return self._relations[slot] if slot else None

    def relation_at(self, slot: int, key: int) -> Any | None:
        """None if it has been given up since the news of it."""
        relation = self._relations[slot]
        return relation if relation["key"] == key else None

    def purposes_of(self, terms: Rows) -> Rows:
        by_protocol = self._site["protocol_purposes"][terms["app_protocol"]]
        by_port = np.where(
            terms["port"], self._site["port_purposes"][terms["port"]], Purpose.HOUSEKEEPING
        )  # a ping
        return np.where(terms["app_protocol"], by_protocol, by_port)

    def refresh_roles(self) -> None:
        """A relation has the roles of its last use, which may be from before they were clear."""
        hosts, relations = self.rows("hosts"), self.rows("relations")
        keys = fingerprints(hosts["address"])
        order = keys.argsort()
        for end in ("client", "server") if len(hosts) else ():
            wanted = fingerprints(relations["terms"][end])
            slots = order.take(keys.searchsorted(wanted, sorter=order), mode="clip")
            is_host = keys[slots] == wanted
            relations[f"{end}_role"][is_host] = hosts["role"][slots[is_host]]

    def observe(
        self, batch: RecordBatch, flagged: Mask, watched: Mask, age_offset: int, is_learning: bool
    ) -> Rows:
        """Count a batch, and return its news in order of time."""
        site, news, self._term_columns = self._site, [], None
        site["age_offset"], site["is_learning"] = age_offset, is_learning

        def run(kernel: Callable[..., int], *arrays: Rows) -> None:
            arrays = tuple(map(np.ascontiguousarray, arrays))
            site["rows"], site["news_count"] = len(arrays[0]), 0
            kernel(*(array.ctypes.data for array in arrays))
            if site["news_count"]:
                news.append(site["news"].take(np.arange(site["news_count"])))

        # Operations go before connections, because they say more of a host's role.
        for part in _parts(batch.announcements):
            run(self._observe_announcements, batch.announcements[part])
        for part in _parts(batch.operations):
            run(self._observe_operations, batch.operations[part])
        for part in _parts(batch.connections):
            count = part.stop - part.start
            site["flagged"][:count], site["watched"][:count] = flagged[part], watched[part]
            run(self._observe_connections, batch.connections[part], batch.features[part])
        if len(news) <= 1:
            return news[0] if news else _NO_NEWS
        together = joined(*news)
        return together.take(together["clock"].argsort(kind="stable"))

    def restore(self, tables: Mapping[str, Rows]) -> None:
        """Into tables that are still empty."""
        for name, rows in tables.items():
            held = self._site[name]
            rows = rows[: len(held["slots"]) - 1]
            held["slots"][1 : len(rows) + 1], held["high_water"] = rows, len(rows)
        self._term_columns = None
        self._list_stored()
        self._apply_settings()


_NO_NEWS = allocate(Sighting, 0)


def _parts(rows: Rows) -> list[slice]:
    return [slice(start, min(start + ROWS_AT_ONCE, len(rows))) for start in range(0, len(rows), ROWS_AT_ONCE)]
