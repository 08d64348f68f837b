"""Describes a site's relations as exchanges, with what only the site as a whole can say of each."""

import numpy as np

from edge_agent.detection.baseline.activity import MANY_ATTEMPTS
from edge_agent.detection.baseline.new_relations import SEVERAL_CLIENTS, SEVERAL_SERVERS
from edge_agent.detection.baseline.precedents import pairs_in
from edge_agent.detection.baseline.site_tables import Mask, Rows, SiteTables
from edge_agent.detection.grouping import fingerprints, mixed
from edge_agent.detection.site_age import DAY
from feature_extractor.relations.tables import Purpose, Role
from models.normal.exchanges import (
    Activity,
    Exchanges,
    Party,
    crosses_edge,
    days_of,
    exchanges_of,
    is_change,
    is_ping,
    level_of,
)

SETTLING_SECONDS = 65 * 60  # until its first hourly poll, a meter looks like any computer
_POLLING_SECONDS = 20 * 60  # longer than a look around takes
_RETIRED_SECONDS = 2 * DAY  # some meters are read only daily
_MANY_METERS = 2 * SEVERAL_CLIENTS


def site_exchanges(tables: SiteTables, age: int) -> Exchanges:
    """One for each row of the relations."""
    relations = tables.rows("relations")
    purposes = tables.purposes_of(relations["terms"])
    exchanges, clients = exchanges_of(relations, purposes), fingerprints(relations["terms"]["client"])
    is_talk = relations["terms"]["claim"] == 0
    exchanges["is_delivered"] &= is_talk
    if age >= SETTLING_SECONDS:
        for purpose in (Purpose.METERING, Purpose.CONTROL):
            asks_device = (purposes == purpose) & (exchanges["server"] == Party.DEVICE)
            is_rival = _is_rival(relations, exchanges, clients, asks_device, age)
            exchanges["client"][is_rival] = Party.COMPUTER
    exchanges["changes"] = level_of(_daily_changes(relations, exchanges, clients))
    exchanges["is_routine"] = _is_routine(relations, exchanges, clients)
    meters = np.count_nonzero(tables.rows("hosts")["role"] == Role.METER.value)
    exchanges["is_lone_meter"] = (relations["client_role"] == Role.METER.value) & (meters >= _MANY_METERS)
    exchanges["is_lone_meter"] &= ~exchanges["is_routine"]
    is_attempt = is_talk & (is_ping(exchanges) | ~exchanges["is_delivered"])
    is_attempt &= ~(exchanges["is_routine"] | crosses_edge(exchanges))
    exchanges["is_search"] = is_attempt & (_totals(clients, is_attempt) >= MANY_ATTEMPTS)
    return exchanges


def _totals(keys: Rows, amounts: Rows) -> Rows:
    """For each row, the sum over all rows with its key."""
    _, places = np.unique(keys, return_inverse=True)
    return np.bincount(places, amounts)[places]


def _is_lasting(relations: Rows) -> Mask:
    return relations["last_age"] - relations["first_age"] >= _POLLING_SECONDS


def _is_rival(relations: Rows, exchanges: Exchanges, clients: Rows, asks_device: Mask, age: int) -> Mask:
    """Whoever asks a device gets a controller's role. Only the one that has polled most is the site's own."""
    asks_device = asks_device & (exchanges["client"] == Party.CONTROLLER)
    is_poll = asks_device & (exchanges["activity"] == Activity.READ) & exchanges["is_delivered"]
    is_poll &= _is_lasting(relations) & (age - relations["last_age"] < _RETIRED_SECONDS)
    polling = _totals(clients, is_poll * pairs_in(relations) * (age - relations["first_age"]))
    return asks_device & (polling < polling.max(initial=0))


def _daily_changes(relations: Rows, exchanges: Exchanges, clients: Rows) -> Rows:
    """Each counts with its client's other changes of that sort that were last made on the same day."""
    daily_uses = np.maximum(relations["uses"] / days_of(relations), relations["load"]["uses"])
    each = daily_uses * is_change(exchanges)
    return _totals(mixed(mixed(clients, exchanges["activity"]), relations["last_age"] // DAY), each)


def _is_routine(relations: Rows, exchanges: Exchanges, clients: Rows) -> Mask:
    """Its client keeps doing so with several servers, as a monitor does, or several of its role do."""
    services, hosts = exchanges["service"], pairs_in(relations) * exchanges["is_delivered"]
    is_job = _totals(mixed(clients, services), hosts * _is_lasting(relations)) >= SEVERAL_SERVERS
    offers = fingerprints(relations["terms"]["server"], services)
    is_shared = _totals(mixed(offers, relations["client_role"]), hosts) >= SEVERAL_CLIENTS
    return is_job | is_shared
