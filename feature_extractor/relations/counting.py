"""Counts a sighting in its relation. What cannot pass as usual becomes news, which the baseline judges."""

import numpy as np

from feature_extractor.compiled.intrinsics import copy
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND
from feature_extractor.decode.packet import same_address
from feature_extractor.relations.site import CALL_SECONDS, Amounts, Sighting, Site
from feature_extractor.relations.tables import (
    DAY,
    WINDOW,
    Host,
    Load,
    Relation,
    Standing,
    mark_changed,
    touch,
)

_NEWS_SECONDS = 60  # of one relation's uses go into one item
_GROWTH_PER_DAY = 0.1  # of a peak once it is learned, so that it cannot be walked upwards
_FADING = np.exp(-np.arange(256) * 60 / WINDOW)  # by the minutes that have passed


@kernel
def _surges(site: Site, load: Load, peak: Load) -> bool:
    most_uses = max(site.surge_factor * peak.uses, site.surge_floor.uses)
    return load.uses > most_uses or load.bytes > max(site.surge_factor * peak.bytes, site.surge_floor.bytes)


@kernel
def _raise_peak(peak: Load, load: Load) -> bool:
    rises = load.uses > peak.uses or load.bytes > peak.bytes
    peak.uses, peak.bytes = max(peak.uses, load.uses), max(peak.bytes, load.bytes)
    return rises


@kernel
def _fade(load: Load, minutes: int) -> None:
    left = _FADING[min(minutes, len(_FADING) - 1)]
    load.uses *= left
    load.bytes *= left


@rare_kernel
def _pass_time(site: Site, relation: Relation, minute: int) -> None:
    load, peak = relation.load, relation.peak
    if not _surges(site, load, peak):
        growth = 1 + _GROWTH_PER_DAY * min((minute - relation.minute) * 60 / DAY, 1.0)
        peak.uses = max(peak.uses, min(load.uses, peak.uses * growth))
        peak.bytes = max(peak.bytes, min(load.bytes, peak.bytes * growth))
    _fade(load, minute - relation.minute)
    relation.minute = minute


@kernel
def _add_load(load: Load, added: Load) -> None:
    load.uses += added.uses
    load.bytes += added.bytes


@kernel
def _add_amounts(total: Amounts, more: Amounts) -> None:
    total.uses += more.uses
    total.connections += more.connections
    total.calls += more.calls
    total.members += more.members
    total.points += more.points
    total.answered += more.answered
    total.confirmed += more.confirmed
    total.refused += more.refused
    total.src_packets += more.src_packets
    total.dst_packets += more.dst_packets
    total.src_bytes += more.src_bytes
    total.dst_bytes += more.dst_bytes


@kernel
def _member_of(site: Site, relation: Relation) -> int:
    """The slot of the sighting's host at the end of the relation that is a group, or NONE."""
    if relation.terms.client_group:
        return site.sighting.client_host + 0
    return site.sighting.server_host + 0 if relation.terms.server_group else NONE


@kernel
def _continues(item: Sighting, sighting: Sighting) -> bool:
    if item.key != sighting.key or item.surging_role != sighting.surging_role:
        return False
    is_same_pair = same_address(item.terms.client, sighting.terms.client) and same_address(
        item.terms.server, sighting.terms.server
    )
    return sighting.age - item.age < _NEWS_SECONDS and (is_same_pair or not sighting.surging_role)


@rare_kernel
def _tell(site: Site, index: int, load: Load) -> None:
    sighting, relation = site.sighting, site.relations.slots[index]
    sighting.relation, sighting.key = index, relation.key
    copy(sighting.load, load)
    if sighting.amounts.uses and sighting.age - relation.last_call >= CALL_SECONDS:
        sighting.amounts.calls, relation.last_call = 1, sighting.age
    member = _member_of(site, relation)
    if member != NONE and site.hosts.slots[member].last_told != relation.key:
        sighting.amounts.members, site.hosts.slots[member].last_told = 1, relation.key
    if 0 < relation.news <= site.news_count and _continues(site.news[relation.news - 1], sighting):
        item = site.news[relation.news - 1]
        _add_amounts(item.amounts, sighting.amounts)
        _raise_peak(item.load, load)
        item.last_ts = sighting.last_ts
    else:
        copy(site.news[site.news_count], sighting)
        site.news_count += 1
        relation.news = site.news_count


@kernel
def _count_for_member(site: Site, host: Host, minute: int, learns: bool) -> bool:
    """Says whether it is at many times the rate of its role."""
    if minute > host.minute:
        _fade(host.load, minute - host.minute)
        host.minute = minute
    _add_load(host.load, site.sighting.added)
    if learns:
        _raise_peak(site.member_peaks[host.role], host.load)
    return _surges(site, host.load, site.member_peaks[host.role])


@kernel
def count(site: Site, index: int, is_first: bool) -> None:
    """Count the sighting in its relation, and tell of it unless it is usual."""
    sighting, relation = site.sighting, site.relations.slots[index]
    touch(relation, sighting.age, sighting.last_ts // SECOND)
    if relation.client_role != sighting.client_role or relation.server_role != sighting.server_role:
        relation.client_role, relation.server_role = sighting.client_role, sighting.server_role
        mark_changed(relation)
    relation.uses += sighting.amounts.uses
    relation.refused += sighting.amounts.refused
    relation.server_port = sighting.dst_port
    relation.is_answered |= sighting.amounts.answered > 0
    minute = sighting.age // 60
    if minute > relation.minute:
        _pass_time(site, relation, minute)
    _add_load(relation.load, sighting.added)
    learns = site.is_learning or sighting.age < relation.learns_until
    if learns and _raise_peak(relation.peak, relation.load):
        relation.is_unsaved = True
    is_news = is_first or relation.standing < Standing.LEARNED.value
    member = _member_of(site, relation)
    if member != NONE and _count_for_member(site, site.hosts.slots[member], minute, learns) and not is_news:
        sighting.surging_role = site.hosts.slots[member].role
        _tell(site, index, site.hosts.slots[member].load)
    elif is_news or _surges(site, relation.load, relation.peak):
        _tell(site, index, relation.load)
