"""Notes what hosts announce on their link in a site's tables."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import copy
from feature_extractor.compiled.jit import Entry, kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND
from feature_extractor.compiled.table import find
from feature_extractor.protocols.announcements import Announcement
from feature_extractor.records.events import Event
from feature_extractor.relations.counting import count
from feature_extractor.relations.hosts import hear_host, is_unspecified
from feature_extractor.relations.site import ROWS_AT_ONCE, Site, add_relation, begin_sighting
from feature_extractor.relations.tables import (
    Binding,
    Claim,
    Standing,
    add,
    binding_key,
    mark_changed,
    relation_key,
    touch,
)


class EventRows:
    items: Annotated[list[Event], ROWS_AT_ONCE]


@kernel
def _claim(site: Site, claim: Claim, hardware: int) -> int:
    """The relation of the sighting's client that says: this hardware address makes this announcement."""
    terms = site.sighting.terms
    terms.claim, terms.hardware = claim.value, hardware
    return find(site.relations, relation_key(site.secret, terms))


@rare_kernel
def _rebind(site: Site, binding: Binding, row: Event) -> None:
    sighting = site.sighting
    if _claim(site, Claim.BINDING, binding.hardware) == NONE:  # the first owner, who may always come back
        site.relations.slots[add_relation(site)].standing = Standing.LEARNED.value
    sighting.previous_hardware, sighting.previous_age = binding.hardware, binding.last_age
    index = _claim(site, Claim.BINDING, row.subject)
    if index == NONE:
        index = add_relation(site)
        site.relations.slots[index].standing = Standing.NEW.value
    count(site, index, False)


@kernel
def _observe_binding(site: Site, row: Event) -> None:
    age, seconds, key = site.sighting.age, row.ts // SECOND, binding_key(site.secret, row.src, row.detail)
    binding = site.bindings.slots[find(site.bindings, key) or add(site.bindings, key, age, seconds)]
    if binding.hardware != row.subject:
        if binding.hardware:
            _rebind(site, binding, row)
        copy(binding.address, row.src)
        binding.network, binding.hardware = row.detail, row.subject
        mark_changed(binding)
    touch(binding, age, seconds)
    host = site.hosts.slots[hear_host(site, row.src, True)]
    if not host.has_announced or host.hardware != row.subject:
        host.has_announced, host.hardware = True, row.subject
        mark_changed(host)


@Entry
def observe_announcements(site: Site, announcements: EventRows) -> int:
    for place in range(site.rows):
        row = announcements.items[place]
        sighting = begin_sighting(site, row.ts, row.last_ts, row.clock)
        copy(sighting.terms.client, row.src)
        sighting.src_port, sighting.dst_port, sighting.protocol = row.src_port, row.dst_port, row.protocol
        sighting.amounts.uses = row.count
        if row.kind == Announcement.BINDING.value and not is_unspecified(row.src):
            _observe_binding(site, row)
        elif row.kind in (Announcement.DHCP_SERVER.value, Announcement.ROUTER.value):
            claim = Claim.ROUTER if row.kind == Announcement.ROUTER.value else Claim.DHCP_SERVER
            index = _claim(site, claim, row.subject)
            count(site, index or add_relation(site), index == NONE)
    return 0
