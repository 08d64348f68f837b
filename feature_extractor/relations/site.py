"""A site's tables together, and how the relation of one sighting is found in them."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import clear, copy
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Float32, Int8, Int32, Int64
from feature_extractor.compiled.table import find
from feature_extractor.decode.packet import Address
from feature_extractor.flows.table import MAX_FLOWS
from feature_extractor.relations.tables import (
    MAX_NETWORKS,
    Bindings,
    Devices,
    Groups,
    Hosts,
    Load,
    Relations,
    Role,
    Standing,
    Terms,
    add,
    relation_key,
)

ROWS_AT_ONCE = 8192
# Once this many hosts of a role have the same relation with one host, it is kept for the role as a whole.
# So 100,000 meters take a few relations, and one more meter is no news.
GROUP_SIZE = 32
CALL_SECONDS = 20  # uses closer together are one call. An active connection is snapshot every 10 s.
_PORTS = 1 << 16
SHORTCUTS = 1 << 15


class Amounts:
    uses: Int64
    connections: Int64
    calls: Int64
    members: Int64  # of a group, that had not been told of yet
    points: Int64
    answered: Int64
    confirmed: Int64
    refused: Int64
    src_packets: Int64
    dst_packets: Int64
    src_bytes: Int64
    dst_bytes: Int64


class Sighting:
    """A connection's progress, an operation or an announcement. As news, several of one relation."""

    terms: Terms  # with both addresses
    amounts: Amounts
    ts: Int64
    last_ts: Int64
    clock: Int64
    age: Int64
    src_port: Int32
    dst_port: Int32
    protocol: Int8
    purpose: Int8
    client_role: Int8
    server_role: Int8
    is_guessed: Bool
    client_host: Int32  # slots, or NONE
    server_host: Int32
    added: Load
    # The rest is filled in for news.
    relation: Int32
    key: Int64
    load: Load  # the relation's, or that of the one member of its group who surges
    surging_role: Int8  # that member's
    # Of a binding that has changed: who had the address, and when it last said so.
    previous_hardware: Int64
    previous_age: Int64


class Network:
    """The addresses that equal `address` under `mask`."""

    address: Address
    mask: Address
    role: Int8  # UNKNOWN: inside, with roles by conduct


class Counted:
    """What has been counted of the flow in one of the sensor's slots, since it has several snapshots."""

    flow_id: Int64
    src_packets: Int64
    dst_packets: Int64
    src_bytes: Int64
    dst_bytes: Int64
    turns: Int64


class Shortcut:
    """What a sighting came to, which holds for the next ones like it: polling is very repetitive."""

    key: Int64
    relation_key: Int64
    until: Int32  # the age
    relation: Int32
    client_host: Int32
    server_host: Int32
    client_role: Int8
    server_role: Int8


class Site:
    secret: Int64
    age_offset: Int64  # the site's age, less the sensor's clock in seconds
    is_learning: Bool
    surge_factor: Float32
    surge_floor: Load  # less than this is never remarkable
    member_peaks: Annotated[list[Load], len(Role)]
    rows: Int64  # in this call
    news_count: Int64
    network_count: Int64
    sighting: Sighting
    terms: Terms  # room to work in
    networks: Annotated[list[Network], MAX_NETWORKS]  # the narrowest first
    protocol_purposes: Annotated[list[Int8], 128]
    port_purposes: Annotated[list[Int8], _PORTS]
    flagged: Annotated[list[Int8], ROWS_AT_ONCE]  # by the classifier
    watched: Annotated[list[Int8], ROWS_AT_ONCE]  # by the operator's list
    news: Annotated[list[Sighting], ROWS_AT_ONCE]
    counted: Annotated[list[Counted], MAX_FLOWS]
    shortcuts: Annotated[list[Shortcut], SHORTCUTS]
    hosts: Hosts
    devices: Devices
    bindings: Bindings
    relations: Relations
    groups: Groups


@kernel
def begin_sighting(site: Site, ts: int, last_ts: int, clock: int) -> Sighting:
    sighting = site.sighting
    clear(sighting)
    sighting.ts, sighting.last_ts, sighting.clock = ts, last_ts, clock
    sighting.age = site.age_offset + clock // SECOND
    return sighting


@kernel
def group_key(site: Site, terms: Terms, client_role: int, server_role: int) -> int:
    """Leaves in `site.terms` the relation with a role in place of one end. The other role is UNKNOWN."""
    copy(site.terms, terms)
    site.terms.client_group, site.terms.server_group = client_role, server_role
    clear(site.terms.client if client_role else site.terms.server)
    return relation_key(site.secret, site.terms)


@kernel
def find_relation(site: Site) -> int:
    """The sighting's own relation, or else that of a group which one of its ends belongs to."""
    sighting = site.sighting
    index = find(site.relations, relation_key(site.secret, sighting.terms))
    if index == NONE and sighting.server_role:
        index = find(site.relations, group_key(site, sighting.terms, 0, sighting.server_role + 0))
    if index == NONE and sighting.client_role:
        index = find(site.relations, group_key(site, sighting.terms, sighting.client_role + 0, 0))
    return index


@kernel
def join_group(site: Site, terms: Terms, client_role: int, server_role: int, age: int) -> bool:
    """Count one more member, and say whether the group is now large enough to stand for them all."""
    if client_role + server_role == 0 or terms.claim:
        return False
    key = group_key(site, terms, client_role, server_role)
    group = site.groups.slots[find(site.groups, key) or add(site.groups, key, age, 0)]
    group.members += 1
    group.last_age, group.worth = age, min(group.members - 1, GROUP_SIZE)
    return group.members > GROUP_SIZE


@rare_kernel
def add_relation(site: Site) -> int:
    sighting = site.sighting
    is_group = join_group(site, sighting.terms, 0, sighting.server_role + 0, sighting.age) or join_group(
        site, sighting.terms, sighting.client_role + 0, 0, sighting.age
    )
    if not is_group:
        copy(site.terms, sighting.terms)
    index = add(site.relations, relation_key(site.secret, site.terms), sighting.age, sighting.ts // SECOND)
    relation = site.relations.slots[index]
    copy(relation.terms, site.terms)
    relation.standing = Standing.LEARNED.value if site.is_learning else Standing.NEW.value
    relation.is_guessed, relation.last_call = sighting.is_guessed, sighting.age - CALL_SECONDS
    return index
