"""Counts connection records in a site's tables."""

from typing import Annotated

from feature_extractor.columns import ConnectionFeatures, Features
from feature_extractor.compiled.intrinsics import copy, prefetch
from feature_extractor.compiled.jit import Entry, kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND
from feature_extractor.decode.packet import ICMP, TCP, UDP, is_icmp
from feature_extractor.records.snapshot import Connection
from feature_extractor.relations import roles, shortcuts
from feature_extractor.relations.counting import count
from feature_extractor.relations.hosts import (
    VISIT_SECONDS,
    find_host,
    hear_host,
    hear_meter,
    is_unspecified,
    note_conduct,
    note_peer,
    note_roles,
    role_by_address,
)
from feature_extractor.relations.site import ROWS_AT_ONCE, Site, add_relation, begin_sighting, find_relation
from feature_extractor.relations.tables import (
    DYNAMIC_PORT,
    MOST_SERVICES,
    Claim,
    Purpose,
    Role,
    Standing,
    mark_changed,
    touch,
)
from feature_extractor.windows.live import LONGEST_REST

_FTP_DATA_PORT = 20  # the server connects from it
_ECHO_REQUEST, _ECHO_REQUEST_V6 = 8, 128


class ConnectionRows:
    items: Annotated[list[Connection], ROWS_AT_ONCE]


class FeatureRows:
    items: Annotated[list[Features], ROWS_AT_ONCE]


@kernel
def _note_service(site: Site, index: int, service: int) -> None:
    host = site.hosts.slots[index]
    for place in range(MOST_SERVICES):
        if host.services[place] == service:
            return
        if host.services[place] == 0:
            host.services[place] = service
            mark_changed(host)
            return


@kernel
def _note_hardware(site: Site, index: int, hardware: int) -> None:
    """The sender of a host's frames may be a router, so what the host announces goes first."""
    host = site.hosts.slots[index]
    if index != NONE and hardware and not (host.hardware or host.has_announced):
        host.hardware = hardware
        mark_changed(host)


@kernel
def _orient(site: Site, row: Connection, is_reversed: bool) -> None:
    sighting = site.sighting
    copy(sighting.terms.client, row.dst if is_reversed else row.src)
    copy(sighting.terms.server, row.src if is_reversed else row.dst)
    sighting.src_port = row.dst_port if is_reversed else row.src_port
    sighting.dst_port = row.src_port if is_reversed else row.dst_port
    sighting.protocol = sighting.terms.protocol = row.protocol
    sighting.terms.port = 0 if is_icmp(row.protocol + 0) else min(sighting.dst_port, DYNAMIC_PORT)
    sighting.purpose = site.port_purposes[sighting.terms.port]


@rare_kernel
def _is_known_as(site: Site, row: Connection, is_reversed: bool) -> bool:
    sighting = site.sighting
    _orient(site, row, is_reversed)
    sighting.client_host = find_host(site, sighting.terms.client)
    sighting.server_host = find_host(site, sighting.terms.server)
    note_roles(site)
    return find_relation(site) != NONE


@kernel
def _choose_client(site: Site, row: Connection, features: ConnectionFeatures) -> bool:
    """Says whether the client is the record's `dst`. Without a handshake, a known relation decides."""
    is_reversed = features.reversed > 0
    if row.protocol == TCP and not features.midstream:
        is_reversed = is_reversed or row.src_port == _FTP_DATA_PORT
    elif not is_icmp(row.protocol + 0):
        site.sighting.is_guessed = True
        ports_are_plain = (row.src_port >= DYNAMIC_PORT) != (row.dst_port >= DYNAMIC_PORT)
        if not (ports_are_plain and is_reversed == (row.dst_port >= DYNAMIC_PORT)):
            is_other_way = _is_known_as(site, row, not is_reversed)
            is_reversed ^= is_other_way and not _is_known_as(site, row, is_reversed)
    _orient(site, row, is_reversed)
    return is_reversed


@kernel
def _measure(site: Site, row: Connection, features: ConnectionFeatures, is_reversed: bool) -> None:
    """What the connection has added since its last snapshot."""
    sighting, counted = site.sighting, site.counted[row.slot]
    amounts, turns = sighting.amounts, int(features.turns)
    if counted.flow_id != row.flow_id or counted.src_packets > row.src_packets:
        counted.flow_id, counted.turns = row.flow_id, turns
        amounts.uses = amounts.connections = 1
        counted.src_packets = counted.dst_packets = counted.src_bytes = counted.dst_bytes = 0
    else:
        sighting.ts = row.last_ts
    packets = row.src_packets - counted.src_packets, row.dst_packets - counted.dst_packets
    sizes = row.src_bytes - counted.src_bytes, row.dst_bytes - counted.dst_bytes
    client = 1 if is_reversed else 0
    amounts.src_packets, amounts.dst_packets = packets[client], packets[1 - client]
    amounts.src_bytes, amounts.dst_bytes = sizes[client], sizes[1 - client]
    # On a connection that stays open, each question and answer is a use. Keystrokes are not.
    exchanges = (turns - counted.turns) // 2
    counted.turns += 2 * exchanges
    if sighting.purpose != Purpose.LOGIN.value:
        amounts.uses += exchanges
    if amounts.uses == 0 and amounts.src_bytes and sighting.purpose != Purpose.LOGIN.value:
        amounts.uses = 1
    counted.src_packets, counted.dst_packets = row.src_packets, row.dst_packets
    counted.src_bytes, counted.dst_bytes = row.src_bytes, row.dst_bytes


@kernel
def _note_served(site: Site, client_bytes: int, server_bytes: int) -> None:
    sighting = site.sighting
    client, server, purpose = sighting.client_host + 0, sighting.server_host + 0, sighting.purpose
    if purpose == Purpose.METERING.value and client_bytes and not is_icmp(sighting.protocol + 0):
        if server_bytes or site.hosts.slots[client].role != Role.HEAD_END.value:
            note_conduct(site, client, roles.SPEAKS_METERING)
            hear_meter(site, client)
        if server_bytes:
            hear_meter(site, server)
        note_conduct(site, server, roles.SPEAKS_METERING)
    if server_bytes and server != NONE and 0 < sighting.terms.port < DYNAMIC_PORT:
        _note_service(site, server, sighting.protocol << 16 | sighting.terms.port)
        note_conduct(site, server, roles.SERVES)
        if purpose == Purpose.CONTROL.value:
            note_conduct(site, client, roles.COMMANDS)
            note_conduct(site, server, roles.IS_COMMANDED)


@kernel
def _is_conversation(row: Connection, features: ConnectionFeatures) -> bool:
    """Of ICMP only a ping is. The rest answers something, or keeps the link going."""
    if is_icmp(row.protocol + 0):
        request = _ECHO_REQUEST if row.protocol == ICMP else _ECHO_REQUEST_V6
        return row.src_port == request and not features.solicited
    return not is_unspecified(row.src)


@kernel
def _meet_client(site: Site, features: ConnectionFeatures, client_bytes: int) -> bool:
    """Says whether it is real. A forged source neither gets an answer through nor, as a rule, comes back."""
    sighting, is_answered = site.sighting, features.accepted > features.half_open
    client, server = sighting.terms.client, sighting.terms.server
    comes_back = client_bytes > 0 and (features.link_rest < LONGEST_REST or features.seconds > VISIT_SECONDS)
    if not (is_answered or comes_back or find_host(site, client) != NONE):
        return False
    sighting.client_host = hear_host(site, client, False)
    if sighting.client_host == NONE and site.is_learning and is_answered and find_host(site, server) == NONE:
        # The gateway hears only its own site, so one end is of it, whatever its address.
        sighting.client_host = hear_host(site, client, role_by_address(site, server) == Role.OUTSIDE.value)
    return True


@rare_kernel
def _meet_hosts_of_connection(
    site: Site, row: Connection, features: ConnectionFeatures, is_reversed: bool
) -> bool:
    """Says whether the two have a relation, which a broadcast or a stray answer is not."""
    sighting, is_answered = site.sighting, features.accepted > features.half_open
    client_bytes = row.dst_bytes if is_reversed else row.src_bytes
    server_bytes = row.src_bytes if is_reversed else row.dst_bytes
    if (is_reversed and not is_answered) or not _meet_client(site, features, client_bytes):
        return False
    if sighting.purpose == Purpose.ADDRESSING.value or (features.to_group and not is_answered):
        return False
    server = sighting.terms.server
    sighting.server_host = hear_host(site, server, False) if is_answered else find_host(site, server)
    _note_hardware(site, sighting.client_host + 0, row.dst_hardware if is_reversed else row.src_hardware)
    _note_hardware(site, sighting.server_host + 0, row.src_hardware if is_reversed else row.dst_hardware)
    _note_served(site, client_bytes, server_bytes)
    note_roles(site)
    return True


@rare_kernel
def _add_pair(site: Site, is_answered: bool) -> int:
    sighting = site.sighting
    if is_answered and sighting.purpose in (Purpose.METERING.value, Purpose.CONTROL.value):
        note_peer(site, sighting.client_host + 0)
    if is_answered and sighting.purpose == Purpose.METERING.value:
        note_peer(site, sighting.server_host + 0)
    return add_relation(site)


@kernel
def _manner(row: Connection, port: int, is_answered: bool) -> int:
    has_data = (row.src_bytes > 0) << 1 | (row.dst_bytes > 0)
    return port << 16 | (row.protocol & 0xFF) << 8 | is_answered << 2 | has_data


@kernel
def _observe_connection(site: Site, row: Connection, features: ConnectionFeatures) -> None:
    sighting = begin_sighting(site, row.ts, row.last_ts, row.clock)
    is_reversed, is_answered = _choose_client(site, row, features), features.accepted > features.half_open
    terms = sighting.terms
    key = shortcuts.key_of(site, terms.client, terms.server, _manner(row, terms.port + 0, is_answered))
    index, is_first = shortcuts.take(site, key), False
    if index != NONE:
        touch(site.hosts.slots[sighting.client_host], sighting.age, row.last_ts // SECOND)
        touch(site.hosts.slots[sighting.server_host * is_answered], sighting.age, row.last_ts // SECOND)
    elif _meet_hosts_of_connection(site, row, features, is_reversed):
        index = find_relation(site)
        index, is_first = index or _add_pair(site, is_answered), index == NONE
        shortcuts.leave(site, key, index)
    else:
        return
    _measure(site, row, features, is_reversed)
    amounts = sighting.amounts
    amounts.answered = is_answered and row.src_bytes + row.dst_bytes > 0
    if is_answered or row.protocol == UDP:  # a client that tries again during an outage is not surging
        sighting.added.uses = amounts.uses
        # What comes in from outside is updates. What goes out may be theft.
        is_download = sighting.server_role == Role.OUTSIDE.value
        sighting.added.bytes = amounts.src_bytes + (0 if is_download else amounts.dst_bytes)
    count(site, index, is_first)


@rare_kernel
def _observe_watched(site: Site, row: Connection, features: ConnectionFeatures) -> None:
    """Any packet counts, and nothing is learned from it."""
    sighting = begin_sighting(site, row.ts, row.last_ts, row.clock)
    _orient(site, row, features.reversed > 0)
    sighting.terms.claim = Claim.WATCH_LIST.value
    sighting.client_host = find_host(site, sighting.terms.client)
    _measure(site, row, features, features.reversed > 0)
    sighting.amounts.answered = features.accepted > features.half_open
    index = find_relation(site)
    if index == NONE:
        index = add_relation(site)
        site.relations.slots[index].standing = Standing.NEW.value
    count(site, index, False)


@kernel
def _expect(site: Site, soon: Connection, later: Connection) -> None:
    """As if the connection is an ordinary one, which its source opened and its target answered."""
    prefetch(site.counted, soon.slot + 0)
    shortcuts.expect_key(
        site, shortcuts.key_of(site, soon.src, soon.dst, _manner(soon, soon.dst_port + 0, True))
    )
    shortcuts.expect_hosts(site, soon.src, later.src)
    shortcuts.expect_hosts(site, soon.dst, later.dst)


@Entry
def observe_connections(site: Site, connections: ConnectionRows, features: FeatureRows) -> int:
    """Nothing is learned from the records that are `flagged`."""
    for place in range(site.rows):
        if not site.flagged[place]:  # which spares a flood the fetching
            prefetch(connections.items, place + shortcuts.ROWS_AHEAD)
            prefetch(features.items, place + shortcuts.SOON)
            if shortcuts.is_worth_fetching_ahead(site, place):
                soon, later = place + shortcuts.SOON, place + shortcuts.LATER
                _expect(site, connections.items[soon], connections.items[later])
        row, connection = connections.items[place], features.items[place].connection
        if site.watched[place] and not connection.solicited:
            _observe_watched(site, row, connection)
        elif not site.flagged[place] and _is_conversation(row, connection):
            _observe_connection(site, row, connection)
    return 0
