"""The request and response that open a DLMS association: titles, authentication and the result."""

from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms import ciphering, counters, requests
from feature_extractor.protocols.dlms.association import Dlms, current, note_title
from feature_extractor.protocols.dlms.counters import CLIENT, DEDICATED, METER, SECURITY_HEADER
from feature_extractor.protocols.dlms.requests import NO_INVOKE_ID
from feature_extractor.protocols.dlms.tags import AARQ
from feature_extractor.protocols.encoding import Span, contents, element, last_byte, length, peek
from feature_extractor.protocols.log import Log, digest, outcome_of, waiting
from feature_extractor.protocols.meters import one_more, remember, was_seen
from feature_extractor.protocols.operation import Action, Refusal, Strength

_CONTEXT, _RESULT, _DIAGNOSTIC, _MECHANISM, _USER_INFORMATION, _OCTETS = 0xA1, 0xA2, 0xA3, 0x8B, 0xBE, 0x04
_RESPONDING_TITLE, _CALLING_TITLE = 0xA4, 0xA6
_CIPHERED_INITIATES = (0x21, 0x28)
_CIPHERED_CONTEXTS = (3, 4)
_TRANSIENT, _FIRST_AUTHENTICATION_DIAGNOSTIC = 2, 11
_STRENGTHS = tuple(
    strength.value
    for strength in (Strength.NONE, Strength.PASSWORD, *[Strength.CHALLENGE] * 3, Strength.STRONG)
)  # by mechanism


@kernel
def _octets(apdu: Bytes, tag: int) -> Span:
    return element(apdu, element(apdu, contents(apdu), tag), _OCTETS)


@kernel
def _last_byte(apdu: Bytes, tag: int) -> int:
    return last_byte(apdu, element(apdu, contents(apdu), tag))


@kernel
def _read_request(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, counter: int, is_copy: bool) -> None:
    association, mechanism = current(dlms, flow), _last_byte(apdu, _MECHANISM)
    start, end = _octets(apdu, _CALLING_TITLE)
    ciphering.note_client_title(dlms, log, association, apdu[start:end])
    flow.session.associations = one_more(flow.session.associations + 0)
    association.strength = _STRENGTHS[min(max(mechanism, 0), len(_STRENGTHS) - 1)]
    association.ciphered = _last_byte(apdu, _CONTEXT) in _CIPHERED_CONTEXTS
    association.authenticating = association.strength >= Strength.CHALLENGE.value
    association.saw_opening, association.invoke_id = True, NO_INVOKE_ID
    association.counters[CLIENT] = counter
    association.opening_is_unchecked, association.opening_is_copy = counter > 0, is_copy
    association.counters[CLIENT + DEDICATED] = association.counters[METER + DEDICATED] = 0
    association.counter_fell = association.has_read = False
    requests.begin(dlms, log, flow, 0, Action.LOGIN, AARQ).ciphered = association.ciphered


@kernel
def _read_response(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, counter: int, is_copy: bool) -> None:
    association, result = current(dlms, flow), _last_byte(apdu, _RESULT)
    start, end = _octets(apdu, _RESPONDING_TITLE)
    note_title(log, flow, association, apdu[start:end])
    if association.opening_is_unchecked:
        asked, association.counters[CLIENT] = association.counters[CLIENT], 0
        counters.check(dlms, log, flow, CLIENT, asked, association.opening_is_copy)
        association.opening_is_unchecked = False
    if counter:
        counters.check(dlms, log, flow, METER, counter, is_copy)
    refusal = Refusal.NONE
    if result > 0:
        is_busy = result == _TRANSIENT and _last_byte(apdu, _DIAGNOSTIC) < _FIRST_AUTHENTICATION_DIAGNOSTIC
        refusal, association.authenticating = Refusal.OTHER if is_busy else Refusal.CREDENTIALS, False
    key = requests.key_of(log, association, NO_INVOKE_ID, 0)
    if waiting(log, key) == NONE and refusal == Refusal.CREDENTIALS and not association.saw_opening:
        requests.assume_login(dlms, log, flow, key)
    if waiting(log, key) != NONE:
        requests.settle(dlms, log, flow, waiting(log, key), outcome_of(refusal), refusal)


@rare_kernel
def read(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, size: int) -> bool:
    """Says whether it was well formed."""
    declared, at = length(apdu, 1)
    is_request = peek(apdu, 0) == AARQ
    if declared < 0 or at + declared > size or not (is_request or _last_byte(apdu, _RESULT) >= 0):
        return False
    start, end = _octets(apdu, _USER_INFORMATION)
    initiate, counter, is_copy = apdu[start:end], 0, False
    protected = initiate[length(initiate, 1)[1] :]
    if peek(initiate, 0) in _CIPHERED_INITIATES and len(protected) >= SECURITY_HEADER:
        counter, mark = counters.counter_of(protected), digest(log.secret, protected)
        is_copy = was_seen(dlms.meters, mark)
        remember(dlms.meters, mark)
        if is_copy and counters.is_retry(
            log, flow, current(dlms, flow), CLIENT if is_request else METER, counter
        ):
            return True
    if is_request:
        _read_request(dlms, log, flow, apdu, counter, is_copy)
    else:
        _read_response(dlms, log, flow, apdu, counter, is_copy)
    return True
