"""Readable DLMS requests. Each reader says whether what it read was well formed."""

from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms import cosem, requests
from feature_extractor.protocols.dlms.association import Association, Dlms, current, meter_of
from feature_extractor.protocols.dlms.requests import NEEDS_SCRIPT, NO_INVOKE_ID
from feature_extractor.protocols.dlms.tags import ACCESS, ACTION, GET, SET, SHORT_READ, UNCONFIRMED_WRITE
from feature_extractor.protocols.encoding import after_value, length, number, peek
from feature_extractor.protocols.log import Log, finish, row_at, waiting
from feature_extractor.protocols.operation import Action, Operation

_DESCRIPTOR = 9  # class, logical name, and attribute or method
_BY_NAME, _WITH_PARAMETERS, _LAST_SHORT_CHOICE = 2, 4, 7
_CHALLENGE_REPLY_NAME = 0xFA58
_WANTS_ANSWER = 0x40


@kernel
def invoke_id_of(apdu: Bytes) -> int:
    """Of a request or response by logical name. That of access is long, and its last bits will do."""
    return peek(apdu, 2 if peek(apdu, 0) < ACCESS else 4) & 0xF


@kernel
def _follow_schedule(log: Log, association: Association, row: Operation, attribute: int) -> None:
    """What the disconnect schedule's time brings depends on its script, which is set before or after it."""
    if attribute == cosem.SCRIPT_ATTRIBUTE:
        association.scheduled = row.action
        held = requests.held_row(log, association)
        if held != NONE and row_at(log, held).detail == NEEDS_SCRIPT:
            row_at(log, held).action = row.action
            finish(log, held)
    elif row.action == Action.DISCONNECT and association.scheduled:
        row.action = association.scheduled
    elif row.action == Action.DISCONNECT:
        row.detail = NEEDS_SCRIPT


@rare_kernel
def _request(
    dlms: Dlms, log: Log, flow: Flow, item: int, service: int, target: tuple[int, int, int], value: Bytes
) -> Operation:
    """`target` is a class, a logical name, and an attribute or method."""
    class_id, name, index = target
    action = Action.READ
    if service == SET:
        action = cosem.action_of_write(class_id, name, index, value)
    elif service == ACTION:
        action = cosem.action_of_method(class_id, name, index, value)
    association = current(dlms, flow)
    if action == Action.LOGIN:
        association.authenticating = False
    else:
        requests.count_request(flow, service)
    row = requests.begin(dlms, log, flow, item, action, service)
    row.object = name << 8 | index
    if service == SET and cosem.is_disconnect_schedule(class_id, name):
        _follow_schedule(log, association, row, index)
    return row


@rare_kernel
def _unreadable_items(dlms: Dlms, log: Log, flow: Flow, item: int, service: int) -> None:
    """The rest of a list that is too long or too odd to read must not be quieter than a ciphered one."""
    row = requests.begin(dlms, log, flow, item, Action.INVOKE, service)
    row.hidden, row.object = True, row.size


@kernel
def _item(apdu: Bytes, at: int, service: int) -> tuple[int, int, int]:
    """A list's item at `at`: its service, where its descriptor is, and where the next item begins."""
    if service == ACTION:
        return service, at, at + _DESCRIPTOR
    if service == ACCESS:  # get, set, action, then get and set with a selection
        choice, end = peek(apdu, at), at + 1 + _DESCRIPTOR
        service = GET if choice in (1, 4) else SET if choice in (2, 5) else ACTION if choice == 3 else 0
        return service, at + 1, after_value(apdu, end + 1) if choice > 3 else end
    end = at + _DESCRIPTOR
    return service, at, after_value(apdu, end + 2) if peek(apdu, end) > 0 else end + 1


@kernel
def after_items(apdu: Bytes, at: int, count: int, service: int) -> int:
    for _ in range(min(count, len(apdu))):
        at = _item(apdu, at, service)[2]
    return at


@kernel
def _read_items(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, at: int, count: int, value_at: int) -> bool:
    """`value_at` is where the first item's value lies, or past the end if that cannot be read."""
    tag = peek(apdu, 0)
    for item in range(count):
        service, start, at = _item(apdu, at, tag)
        if not service or start + _DESCRIPTOR > len(apdu):
            if tag != GET and (item or len(apdu) < dlms.message.size):
                _unreadable_items(dlms, log, flow, item, tag)
            return False
        target = number(apdu, start, 2), number(apdu, start + 2, 6), peek(apdu, start + 8)
        row = _request(dlms, log, flow, item, service, target, apdu[value_at:])
        if row.broadcast and not peek(apdu, 1 if tag == ACCESS else 2) & _WANTS_ANSWER:
            _give_up(dlms, log, flow, item)
        if item + 1 < count:
            value_at = after_value(apdu, value_at)
    return count >= 0


@kernel
def _give_up(dlms: Dlms, log: Log, flow: Flow, item: int) -> None:
    association = current(dlms, flow)
    finish(log, waiting(log, requests.key_of(log, association, association.invoke_id + 0, item)))


@kernel
def _by_logical_name(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes) -> bool:
    service, form = peek(apdu, 0), peek(apdu, 1)
    if service == GET:
        single, listed, continued, in_blocks = form == 1, form == 3, form == 2, True
    elif service == SET:
        single, listed, continued, in_blocks = form in (1, 2), form in (4, 5), form == 3, form in (2, 5)
    elif service == ACTION:
        single, listed, continued, in_blocks = form in (1, 4), form in (3, 5), form in (2, 6), form > 3
    else:
        single, listed, continued, in_blocks = False, True, False, False
    if not (single or listed):
        return continued
    at = 3
    if service == ACCESS:  # after a long invoke id and a time
        time_size, at = length(apdu, 5)
        at += max(time_size, 0)
    count, at = length(apdu, at) if listed else (1, at)
    value_at = len(apdu)
    if not in_blocks:
        value_at = after_items(apdu, at, count, service)
        value_at = length(apdu, value_at)[1] if listed else value_at + (service == ACTION)
    current(dlms, flow).invoke_id = invoke_id_of(apdu)
    return _read_items(dlms, log, flow, apdu, at, count, value_at)


@kernel
def _after_short_item(apdu: Bytes, at: int) -> int:
    return after_value(apdu, at + 4) if peek(apdu, at) == _WITH_PARAMETERS else at + 3


@kernel
def _short_item(dlms: Dlms, log: Log, flow: Flow, item: int, apdu: Bytes, at: int, value_at: int) -> None:
    """A method is invoked by reading or writing its name."""
    tag, short_name = peek(apdu, 0), number(apdu, at + 1, 2)
    has_parameter = peek(apdu, at) == _WITH_PARAMETERS
    class_id, name, index, is_method = cosem.resolve(meter_of(dlms, log, flow), short_name)
    if short_name == _CHALLENGE_REPLY_NAME:
        class_id, index, is_method = cosem.ASSOCIATION_CLASSES[0], 1, True
    is_method |= not class_id and has_parameter and peek(apdu, at + 3) == 0  # selector 0 selects nothing
    service = ACTION if is_method else GET if tag == SHORT_READ else SET
    value = apdu[at + 4 if is_method and has_parameter else value_at :]
    row = _request(dlms, log, flow, item, service, (class_id, name, index), value)
    row.code, row.object = tag, short_name
    current(dlms, flow).lists_objects = short_name == cosem.OBJECT_LIST_NAME
    if tag == UNCONFIRMED_WRITE:
        _give_up(dlms, log, flow, item)


@rare_kernel
def _by_short_name(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes) -> bool:
    count, at = length(apdu, 1)
    value_at = at
    for _ in range(min(count, len(apdu))):
        value_at = _after_short_item(apdu, value_at)
    value_at = length(apdu, value_at)[1]
    current(dlms, flow).invoke_id = NO_INVOKE_ID
    for item in range(count):
        choice = peek(apdu, at)
        if at + 3 > len(apdu) or choice not in (_BY_NAME, _WITH_PARAMETERS):
            is_block = at + 3 <= len(apdu) and _WITH_PARAMETERS < choice <= _LAST_SHORT_CHOICE
            if item or (is_block and peek(apdu, 0) != SHORT_READ):
                _unreadable_items(dlms, log, flow, item, peek(apdu, 0))
            return is_block
        _short_item(dlms, log, flow, item, apdu, at, value_at)
        at, value_at = _after_short_item(apdu, at), after_value(apdu, value_at)
    return count >= 0


@kernel
def read_request(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes) -> bool:
    if peek(apdu, 0) >= GET:
        return _by_logical_name(dlms, log, flow, apdu)
    return _by_short_name(dlms, log, flow, apdu)
