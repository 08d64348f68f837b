"""Readable DLMS responses: which request each answers, and with what result."""

from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms import cosem, requests, tags
from feature_extractor.protocols.dlms.association import Dlms, current, meter_of
from feature_extractor.protocols.dlms.requests import NO_INVOKE_ID
from feature_extractor.protocols.dlms.services import after_items, invoke_id_of
from feature_extractor.protocols.encoding import after_value, length, peek
from feature_extractor.protocols.log import Log, outcome_of, row_at, waiting
from feature_extractor.protocols.operation import Action, Anomaly, Refusal

_NO_SUCH_ACCESS = (3, 4, 9, 11, 13)  # denied, undefined, of another class, unavailable, out of scope
_DECIPHERING_FAILED, _COUNTER_REFUSED = 5, 6
_DATA, _ERROR = 0, 1
_NOT_YET = -1


@rare_kernel
def _settle(dlms: Dlms, log: Log, flow: Flow, invoke_id: int, item: int, refusal: Refusal) -> bool:
    """False if no such request waits."""
    place = waiting(log, requests.key_of(log, current(dlms, flow), invoke_id, item))
    if place != NONE:
        if refusal != Refusal.NONE and row_at(log, place).action == Action.LOGIN:
            refusal = Refusal.CREDENTIALS
        requests.settle(dlms, log, flow, place, outcome_of(refusal), refusal)
    return place != NONE


@kernel
def _refusal(result: int) -> Refusal:
    return Refusal.NONE if result == 0 else Refusal.OBJECT if result in _NO_SUCH_ACCESS else Refusal.OTHER


@kernel
def _settle_all(dlms: Dlms, log: Log, flow: Flow, invoke_id: int, refusal: Refusal) -> None:
    item = 0
    while _settle(dlms, log, flow, invoke_id, item, refusal):
        item += 1


@kernel
def _data_or_error(apdu: Bytes, at: int) -> tuple[int, int]:
    if peek(apdu, at) == _ERROR:
        return peek(apdu, at + 1), at + 2
    return 0, after_value(apdu, at + 1) if peek(apdu, at) == _DATA else len(apdu)


@kernel
def _result(apdu: Bytes, at: int) -> tuple[int, int]:
    """The result at `at` of a list, 0 for success, and where the next begins."""
    tag, first = peek(apdu, 0), peek(apdu, at)
    if first < 0:
        return _NOT_YET, at
    if tag in (tags.GET_RESPONSE, tags.READ_RESPONSE):
        return _data_or_error(apdu, at)
    if tag == tags.ACTION_RESPONSE:
        return first, _data_or_error(apdu, at + 2)[1] if peek(apdu, at + 1) > 0 else at + 2
    if tag == tags.ACCESS_RESPONSE or (tag == tags.WRITE_RESPONSE and first == _ERROR):
        return peek(apdu, at + 1), at + 2
    return (first if tag == tags.SET_RESPONSE or first == 0 else _NOT_YET), at + 1


@kernel
def _access_results(apdu: Bytes) -> tuple[int, int]:
    """After a long invoke id, a time, perhaps the request again, and a list of values."""
    time_size, at = length(apdu, 5)
    at += max(time_size, 0) + 1
    if peek(apdu, at - 1) > 0:
        count, at = length(apdu, at)
        at = after_items(apdu, at, count, tags.ACCESS)
    count, at = length(apdu, at)
    for _ in range(min(count, len(apdu))):
        at = after_value(apdu, at)
    return length(apdu, at)


@kernel
def _results(apdu: Bytes) -> tuple[int, int]:
    """How many results there are, and where they begin."""
    tag, form = peek(apdu, 0), peek(apdu, 1)
    if tag == tags.ACCESS_RESPONSE:
        return _access_results(apdu)
    if tag in (tags.READ_RESPONSE, tags.WRITE_RESPONSE):
        return length(apdu, 1)
    if form == 1 or (tag == tags.SET_RESPONSE and form == 3):
        return 1, 3
    is_list = form in (4, 5) if tag == tags.SET_RESPONSE else form == 3
    return length(apdu, 3) if is_list else (0, 3)  # or it asks for the request's next block


@rare_kernel
def _read_exception(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes) -> None:
    """It names no request, so it refuses the latest."""
    association, reason = current(dlms, flow), peek(apdu, 2) if peek(apdu, 0) == tags.EXCEPTION else 0
    association.counter_fell |= reason == _COUNTER_REFUSED
    refusal = Refusal.CREDENTIALS if reason == _DECIPHERING_FAILED else Refusal.OTHER
    _settle_all(dlms, log, flow, association.invoke_id + 0, refusal)
    if association.counter_fell:  # the request was not seen
        association.counter_fell = False
        requests.report_anomaly(dlms, log, flow, Anomaly.REPLAY)


@kernel
def read_response(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes) -> bool:
    """Says whether it was well formed."""
    tag = peek(apdu, 0)
    invoke_id = invoke_id_of(apdu) if tag >= tags.GET_RESPONSE else NO_INVOKE_ID
    if tag == tags.READ_RESPONSE and current(dlms, flow).lists_objects:
        cosem.learn_short_names(meter_of(dlms, log, flow), apdu)
    if tag in (tags.SERVICE_ERROR, tags.EXCEPTION):
        _read_exception(dlms, log, flow, apdu)
    elif tag in (tags.GET_RESPONSE, tags.ACTION_RESPONSE) and peek(apdu, 1) == 2:  # a block of a long answer
        error = peek(apdu, 9) if tag == tags.GET_RESPONSE and peek(apdu, 8) == _ERROR else 0
        _settle_all(dlms, log, flow, invoke_id, _refusal(error))
    else:
        count, at = _results(apdu)
        for item in range(count):
            result, at = _result(apdu, at)
            if result == _NOT_YET:
                break
            _settle(dlms, log, flow, invoke_id, item, _refusal(result))
    return len(apdu) >= 3
