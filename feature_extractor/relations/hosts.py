"""Finds a sighting's hosts in the site's tables, and notes what they do."""

from feature_extractor.compiled.intrinsics import copy
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND
from feature_extractor.compiled.table import find
from feature_extractor.decode.packet import Address
from feature_extractor.relations import roles
from feature_extractor.relations.site import GROUP_SIZE, Site
from feature_extractor.relations.tables import (
    VISITS_TO_KNOW,
    Host,
    Role,
    add,
    address_key,
    mark_changed,
    touch,
)

SETTLING_SECONDS = 3600  # in which a newcomer shows what it is
VISIT_SECONDS = 60  # a meter's messages closer together are one visit
_GAP_FADES_TO = 0.98  # with each visit
_MOST_VISITS = 100


@kernel
def network_of(site: Site, address: Address) -> int:
    """Its place among the networks, or -1."""
    for place in range(site.network_count):
        network = site.networks[place]
        if (
            address.low & network.mask.low == network.address.low
            and address.high & network.mask.high == network.address.high
        ):
            return place
    return -1


@kernel
def role_by_address(site: Site, address: Address) -> int:
    place = network_of(site, address)
    return Role.OUTSIDE.value if place < 0 else site.networks[place].role + 0


@kernel
def name_role(site: Site, host: Host) -> None:
    place = network_of(site, host.address)
    host.is_named = place >= 0 and site.networks[place].role != Role.UNKNOWN.value
    if host.is_named:
        host.role = site.networks[place].role


@rare_kernel
def _add_host(site: Site, address: Address, key: int) -> int:
    index = add(site.hosts, key, site.sighting.age, site.sighting.ts // SECOND)
    host = site.hosts.slots[index]
    copy(host.address, address)
    host.role, host.is_newcomer = Role.WORKSTATION.value, not site.is_learning
    name_role(site, host)
    return index


@kernel
def find_host(site: Site, address: Address) -> int:
    return find(site.hosts, address_key(site.secret, address))


@kernel
def hear_host(site: Site, address: Address, is_local: bool) -> int:
    """The slot of a host that has spoken. Outside hosts get none, unless `is_local` says otherwise."""
    key = address_key(site.secret, address)
    index = find(site.hosts, key)
    if index != NONE:
        touch(site.hosts.slots[index], site.sighting.age, site.sighting.last_ts // SECOND)
    elif is_local or role_by_address(site, address) != Role.OUTSIDE.value:
        index = _add_host(site, address, key)
    return index


@rare_kernel
def _reconsider(site: Site, host: Host) -> None:
    is_settled = not site.is_learning and site.sighting.age - host.first_age > SETTLING_SECONDS
    roles.reconsider(host, is_settled)


@kernel
def note_conduct(site: Site, index: int, conduct: int) -> None:
    host = site.hosts.slots[index]
    if index != NONE and conduct & ~host.conduct:
        host.conduct |= conduct
        _reconsider(site, host)


@kernel
def note_peer(site: Site, index: int) -> None:
    host = site.hosts.slots[index]
    if index != NONE and host.peers < GROUP_SIZE:
        host.peers += 1
        _reconsider(site, host)


@kernel
def is_unspecified(address: Address) -> bool:
    return address.high == 0 and address.low & 0xFFFFFFFF == 0


@kernel
def hear_meter(site: Site, index: int) -> None:
    host, age = site.hosts.slots[index], site.sighting.age
    gap = age - host.heard
    if index == NONE or (host.visits and gap < VISIT_SECONDS):
        return
    if host.visits < VISITS_TO_KNOW or gap > 2 * host.gap:
        host.is_unsaved = True
    if host.visits:
        usual, is_known = host.gap * _GAP_FADES_TO, host.visits >= VISITS_TO_KNOW and not site.is_learning
        host.gap = max(min(gap, 2 * usual) if is_known else gap, usual)  # an outage is not its rhythm
    if host.is_silent:
        host.is_silent = False
        mark_changed(host)
    host.heard, host.visits = age, min(host.visits + 1, _MOST_VISITS)


@kernel
def note_roles(site: Site) -> None:
    sighting, hosts = site.sighting, site.hosts.slots
    client, server = sighting.client_host, sighting.server_host
    sighting.client_role = hosts[client].role if client else role_by_address(site, sighting.terms.client)
    sighting.server_role = hosts[server].role if server else role_by_address(site, sighting.terms.server)
