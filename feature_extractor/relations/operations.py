"""Counts operations in a site's tables."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import copy, mix, prefetch
from feature_extractor.compiled.jit import Entry, kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND
from feature_extractor.compiled.table import expect, expect_slot, find
from feature_extractor.decode.packet import is_group_address, same_address
from feature_extractor.protocols.operation import Action, AppProtocol, Operation, Outcome, Strength
from feature_extractor.relations import roles, shortcuts
from feature_extractor.relations.counting import count
from feature_extractor.relations.hosts import (
    find_host,
    hear_host,
    hear_meter,
    is_unspecified,
    note_conduct,
    note_roles,
)
from feature_extractor.relations.site import ROWS_AT_ONCE, Site, add_relation, begin_sighting, find_relation
from feature_extractor.relations.tables import (
    TITLE_SIZE,
    Device,
    Purpose,
    Role,
    add,
    mark_changed,
    touch,
)


class OperationRows:
    items: Annotated[list[Operation], ROWS_AT_ONCE]


@rare_kernel
def _describe_device(site: Site, device: Device, row: Operation) -> None:
    if row.titled and not is_unspecified(device.dst) and not same_address(device.dst, row.dst):
        site.hosts.slots[find_host(site, device.dst)].visits = 0  # its old address is not a silent meter
    copy(device.dst, row.dst)
    device.unit, device.dst_port, device.app_protocol = row.unit, row.dst_port, row.app_protocol
    device.titled, device.name_size = row.titled, min(row.name_size, TITLE_SIZE) if row.titled else 0
    for place in range(device.name_size):
        device.name[place] = row.name[place]
    mark_changed(device)


@kernel
def _note_device(site: Site, row: Operation) -> None:
    key, age = mix(site.secret, row.device, 0), site.sighting.age
    device = site.devices.slots[find(site.devices, key) or add(site.devices, key, age, row.ts // SECOND)]
    touch(device, age, row.ts // SECOND)
    if not same_address(device.dst, row.dst):
        device.device = row.device
        _describe_device(site, device, row)
    is_weak = row.strength in (Strength.NONE.value, Strength.PASSWORD.value) and not row.ciphered
    if row.strength and row.outcome != Outcome.REFUSED.value and is_weak != device.is_weak:
        device.is_weak = is_weak
        mark_changed(device)


@kernel
def _note_protocol(site: Site, index: int, app_protocol: int) -> None:
    host = site.hosts.slots[index]
    if index != NONE and not host.protocols >> app_protocol & 1:
        host.protocols |= 1 << app_protocol
        mark_changed(host)


@kernel
def _is_asked_of_a_meter(row: Operation) -> bool:
    """In C12.22, meters too log in to their collector, register with it and write to it."""
    if row.app_protocol == AppProtocol.C1222.value:
        return row.action == Action.READ.value or row.action > Action.WRITE.value
    return row.action != Action.PUBLISH.value


@kernel
def _note_operation(site: Site, row: Operation) -> None:
    sighting = site.sighting
    client, purpose = sighting.client_host + 0, sighting.purpose
    server = sighting.server_host + 0 if row.answered else NONE
    _note_protocol(site, client, row.app_protocol + 0)
    _note_protocol(site, server, row.app_protocol + 0)
    if purpose == Purpose.METERING.value:
        if _is_asked_of_a_meter(row):
            note_conduct(site, client, roles.READS_METERS)
            note_conduct(site, server, roles.IS_READ_AS_METER)
        hear_meter(site, server)
        is_meter = site.hosts.slots[server].role != Role.HEAD_END.value or _is_asked_of_a_meter(row)
        if server != NONE and is_meter and (row.titled or not row.called_in):
            _note_device(site, row)
    elif purpose == Purpose.CONTROL.value:
        note_conduct(site, client, roles.COMMANDS)
        note_conduct(site, server, roles.IS_COMMANDED)
    elif purpose == Purpose.ROUTING.value:
        note_conduct(site, client, roles.ROUTES)
    elif row.action == Action.PUBLISH.value:
        note_conduct(site, client, roles.PUBLISHES)
    elif row.action == Action.SUBSCRIBE.value:
        note_conduct(site, client, roles.SUBSCRIBES)


@rare_kernel
def _meet_hosts_of_operation(site: Site, row: Operation) -> None:
    sighting = site.sighting
    # Whoever speaks the grid's protocols while the site is learned is of the site, whatever its address.
    is_local = site.is_learning and sighting.purpose != Purpose.MESSAGING.value
    sighting.client_host = hear_host(site, row.src, is_local)
    sighting.server_host = hear_host(site, row.dst, is_local) if row.answered else find_host(site, row.dst)
    _note_operation(site, row)
    note_roles(site)
    if is_group_address(row.dst) and not row.answered:
        sighting.server_role = Role.UNKNOWN.value


@kernel
def _shortcut_key(site: Site, row: Operation) -> int:
    manner = row.app_protocol << 48 | row.action << 8 | row.strength << 1 | row.answered
    return shortcuts.key_of(site, row.src, row.dst, row.device + manner)


@kernel
def _observe_operation(site: Site, row: Operation) -> None:
    sighting = begin_sighting(site, row.ts, row.last_ts, row.clock)
    terms, amounts = sighting.terms, sighting.amounts
    copy(terms.client, row.src)
    copy(terms.server, row.dst)
    terms.app_protocol, terms.action = row.app_protocol, row.action
    sighting.src_port, sighting.dst_port, sighting.protocol = row.src_port, row.dst_port, row.protocol
    sighting.purpose = site.protocol_purposes[row.app_protocol]
    amounts.uses, amounts.points, amounts.answered = 1, row.points, row.answered
    amounts.confirmed = row.outcome == Outcome.CONFIRMED.value
    amounts.refused = row.outcome == Outcome.REFUSED.value
    amounts.src_packets, amounts.dst_packets = row.src_packets, row.dst_packets
    amounts.src_bytes, amounts.dst_bytes = row.src_bytes, row.dst_bytes
    sighting.added.uses = 1
    key = _shortcut_key(site, row)
    index, is_first = shortcuts.take(site, key), False
    if index == NONE:
        _meet_hosts_of_operation(site, row)
        if sighting.purpose == Purpose.ROUTING.value:
            return  # a mesh rearranges itself all the time, and has rules of its own
        index = find_relation(site)
        index, is_first = index or add_relation(site), index == NONE
        shortcuts.leave(site, key, index)
    count(site, index, is_first)


@kernel
def _expect(site: Site, soon: Operation, later: Operation) -> None:
    shortcuts.expect_key(site, _shortcut_key(site, soon))
    shortcuts.expect_hosts(site, soon.dst, later.dst)
    expect(site.devices, mix(site.secret, later.device, 0))
    expect_slot(site.devices, mix(site.secret, soon.device, 0))


@Entry
def observe_operations(site: Site, operations: OperationRows) -> int:
    for place in range(site.rows):
        prefetch(operations.items, place + shortcuts.ROWS_AHEAD)
        if shortcuts.is_worth_fetching_ahead(site, place):
            soon, later = place + shortcuts.SOON, place + shortcuts.LATER
            _expect(site, operations.items[soon], operations.items[later])
        _observe_operation(site, operations.items[place])
    return 0
