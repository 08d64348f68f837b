"""What sizes say about a ciphered DLMS request. All sizes are those before ciphering."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import NONE
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms import requests
from feature_extractor.protocols.dlms.association import LARGEST_READ, Association, Dlms, current, meter_of
from feature_extractor.protocols.dlms.requests import NO_INVOKE_ID
from feature_extractor.protocols.dlms.tags import ACTION, ANY_SERVICE, GET, SET
from feature_extractor.protocols.log import Log, row_at, waiting
from feature_extractor.protocols.operation import Action, Operation, Outcome, Refusal

_SMALLEST_CHANGE = 12  # anything shorter asks for the next block of an answer
_PLAIN_GET = 13  # also an action with no parameter
_SELECTIVE_GET = 33  # at least: by entry
_CLOCK_SHIFT, _CLOCK_WRITE, _GMAC_REPLY = 16, 27, 32
_SMALLEST_REPLY = 24  # to a challenge: an MD5 digest, by short name
_SET_RESULT, _BARE_RESULT, _EMPTY_PROFILE, _CLOCK_VALUE = 4, 5, 6, 18
# A list and an access request: the size of the head, and of an item that reads. Then those of their answers.
_LIST_HEAD, _LIST_ITEM, _LIST_VALUE = 4, 10, 3
_ACCESS_HEAD, _ACCESS_ITEM, _ACCESS_ANSWER_HEAD, _ACCESS_RESULT = 8, 11, 9, 3


@kernel
def _is_read(size: int, answer_size: int) -> bool:
    """Whether the answer holds values, rather than only the results of writes or actions."""
    if size < _SMALLEST_CHANGE or answer_size <= _BARE_RESULT:
        return size < _SMALLEST_CHANGE
    if size == _PLAIN_GET or (size >= _SELECTIVE_GET and answer_size == _EMPTY_PROFILE):
        return True
    listed, rest = divmod(size - _LIST_HEAD, _LIST_ITEM)
    if rest == 0 and listed > 1 and answer_size >= _LIST_HEAD + listed * _LIST_VALUE:
        return True
    most_items = (size - _ACCESS_HEAD) // _ACCESS_ITEM
    return answer_size > _ACCESS_ANSWER_HEAD + most_items * _ACCESS_RESULT


@kernel
def could_answer(size: int, next_size: int) -> bool:
    """Whether two messages are a request and its answer, rather than the other way round."""
    return size > _EMPTY_PROFILE and (next_size != _PLAIN_GET or size == _PLAIN_GET)


@kernel
def _change(association: Association, service: int, size: int) -> Action:
    """A shift of the clock is as long as running a script. It counts as one only after the time was read."""
    if service == SET:
        return Action.CLOCK if size == _CLOCK_WRITE else Action.WRITE
    return Action.CLOCK if size == _CLOCK_SHIFT and association.has_read_clock else Action.INVOKE


@kernel
def _unanswered_action(dlms: Dlms, association: Association, size: int) -> Action:
    """What a request under general ciphering is taken for, until its answer says more."""
    if size <= _PLAIN_GET or (_ACCESS_HEAD + _ACCESS_ITEM <= size < LARGEST_READ and dlms.read_sizes[size]):
        return Action.READ
    return _change(association, SET if size == _CLOCK_WRITE else ACTION, size)


@kernel
def read_request(dlms: Dlms, log: Log, flow: Flow, service: int, size: int) -> None:
    association = current(dlms, flow)
    is_reply = association.authenticating and size >= _SMALLEST_REPLY
    if is_reply or (service == ACTION and size == _GMAC_REPLY and not association.saw_opening):
        action, association.authenticating = Action.LOGIN, False
    elif service == ANY_SERVICE:
        action = _unanswered_action(dlms, association, size)
    else:
        action = Action.READ if service == GET else _change(association, service, size)
        requests.count_request(flow, service)
    association.invoke_id = NO_INVOKE_ID
    row = requests.begin(dlms, log, flow, 0, action, service)
    row.hidden, row.object = True, size
    if action >= Action.WRITE:
        meter_of(dlms, log, flow).may_have_new_key = True


@kernel
def _infer_service(dlms: Dlms, flow: Flow, row: Operation, answer_size: int) -> None:
    association, size = current(dlms, flow), row.object
    if size == _GMAC_REPLY and answer_size > _CLOCK_VALUE and not association.saw_opening:
        row.action = Action.LOGIN
        return
    service = GET if _is_read(size, answer_size) else SET if answer_size == _SET_RESULT else ACTION
    if size < LARGEST_READ and answer_size > _BARE_RESULT:
        # A selective read may find little. One of this size has found much before.
        service = GET if size >= _SELECTIVE_GET and dlms.read_sizes[size] else service
        dlms.read_sizes[size] |= service == GET and answer_size > _EMPTY_PROFILE
    row.action = Action.READ if service == GET else _change(association, service, size)
    requests.count_request(flow, service)


@kernel
def read_response(dlms: Dlms, log: Log, flow: Flow, key: int, size: int) -> None:
    """Success and refusal are equally long, but for the reply to a challenge."""
    association, place = current(dlms, flow), waiting(log, key)
    if place == NONE:
        return
    row, outcome, refusal = row_at(log, place), Outcome.UNKNOWN, Refusal.NONE
    if row.code == ANY_SERVICE and row.action != Action.LOGIN:
        _infer_service(dlms, flow, row, size)
    if row.action == Action.LOGIN and association.saw_opening:
        succeeded = size > _BARE_RESULT
        outcome = Outcome.CONFIRMED if succeeded else Outcome.REFUSED
        refusal = Refusal.NONE if succeeded else Refusal.CREDENTIALS
    association.has_read_clock = row.action == Action.READ and size == _CLOCK_VALUE
    requests.settle(dlms, log, flow, place, outcome, refusal)
