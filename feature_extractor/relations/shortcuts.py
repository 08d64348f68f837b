"""Saves a sighting the wait for the tables: by what the last one like it came to, and by fetching ahead."""

from feature_extractor.compiled.intrinsics import mix, prefetch
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import NONE
from feature_extractor.compiled.table import expect, expect_slot
from feature_extractor.decode.packet import Address
from feature_extractor.relations.site import SHORTCUTS, Site
from feature_extractor.relations.tables import address_key, relation_key

SOON, LATER, ROWS_AHEAD = 4, 8, 12  # how many rows ahead a slot, its bucket and the row itself are fetched
_HOSTS_IN_CACHE = 1024  # with more, waiting for memory is the main cost
_SHORTCUT_SECONDS = 50  # less than a meter's visit, so that each of those is counted


@kernel
def key_of(site: Site, client: Address, server: Address, circumstances: int) -> int:
    return mix(site.secret + circumstances, address_key(site.secret, client) + server.high, server.low)


@kernel
def take(site: Site, key: int) -> int:
    """The sighting's relation, with its hosts and roles filled in, or NONE."""
    shortcut, sighting = site.shortcuts[key & (SHORTCUTS - 1)], site.sighting
    is_fresh = shortcut.key == key and sighting.age <= shortcut.until
    if not is_fresh or site.relations.slots[shortcut.relation].key != shortcut.relation_key:
        expect(site.relations, relation_key(site.secret, sighting.terms))
        return NONE
    sighting.client_host, sighting.server_host = shortcut.client_host, shortcut.server_host
    sighting.client_role, sighting.server_role = shortcut.client_role, shortcut.server_role
    return shortcut.relation + 0


@kernel
def leave(site: Site, key: int, index: int) -> None:
    shortcut, sighting = site.shortcuts[key & (SHORTCUTS - 1)], site.sighting
    shortcut.key, shortcut.until = key, sighting.age + _SHORTCUT_SECONDS
    shortcut.relation, shortcut.relation_key = index, site.relations.slots[index].key
    shortcut.client_host, shortcut.server_host = sighting.client_host, sighting.server_host
    shortcut.client_role, shortcut.server_role = sighting.client_role, sighting.server_role


@kernel
def is_worth_fetching_ahead(site: Site, place: int) -> bool:
    return site.hosts.size > _HOSTS_IN_CACHE and place + LATER < site.rows


@kernel
def expect_key(site: Site, key: int) -> None:
    prefetch(site.shortcuts, key & (SHORTCUTS - 1))


@kernel
def expect_hosts(site: Site, soon: Address, later: Address) -> None:
    expect(site.hosts, address_key(site.secret, later))
    expect_slot(site.hosts, address_key(site.secret, soon))
