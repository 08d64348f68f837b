"""Makes a row of each DLMS request, and settles it when the meter answers."""

from feature_extractor.compiled.intrinsics import mix
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE
from feature_extractor.decode.packet import TCP, is_group_address
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms.association import Association, Dlms, current, is_anonymous, meter_of
from feature_extractor.protocols.dlms.tags import AARQ, GET, SET
from feature_extractor.protocols.log import (
    Log,
    ask,
    finish,
    hold,
    note_answer,
    report,
    row_at,
    set_name,
    waiting,
)
from feature_extractor.protocols.meters import accept_terms, hear, is_in_first_poll, note_poll, one_more
from feature_extractor.protocols.operation import Action, Anomaly, Operation, Outcome, Refusal

# An invoke id has four bits. These stand for one where a request has none, or it is ciphered.
NO_INVOKE_ID, _HELD = 16, 17
NEEDS_SCRIPT = -1  # in a row's `detail`: it set the time of a schedule whose script has not been seen


@kernel
def key_of(log: Log, association: Association, invoke_id: int, item: int) -> int:
    return mix(log.secret, association.key, invoke_id << 32 | item)


@kernel
def count_request(flow: Flow, service: int) -> None:
    session = flow.session
    if service == GET:
        session.reads = one_more(session.reads + 0)
    elif service == SET:
        session.writes = one_more(session.writes + 0)
    else:
        session.actions = one_more(session.actions + 0)


@kernel
def _describe(row: Operation, association: Association) -> None:
    row.unit, row.client, row.titled = association.unit, association.client, association.titled
    if association.titled:
        set_name(row, association.title)


@rare_kernel
def report_anomaly(dlms: Dlms, log: Log, flow: Flow, anomaly: Anomaly) -> None:
    association = current(dlms, flow)
    _describe(report(log, flow, association.client_side + 0, anomaly), association)


@rare_kernel
def begin(dlms: Dlms, log: Log, flow: Flow, item: int, action: Action, code: int) -> Operation:
    """A row for one item of the request being read, whose invoke id the association holds."""
    association, message = current(dlms, flow), dlms.message
    key = key_of(log, association, association.invoke_id + 0, item)
    row = ask(log, flow, message.side, key, action, message.size)
    row.code, row.strength, row.ciphered = code, association.strength, message.is_protected
    if code != AARQ:  # its answer will say which meter this is
        meter = meter_of(dlms, log, flow)
        row.strength = association.strength or meter.strength
        meter.may_have_new_key |= action == Action.KEYS
        # A meter can have an address that looks like everyone's. It then answers from it.
        to_all = message.to_all or (flow.protocol != TCP and is_group_address(row.dst))
        row.broadcast = to_all and not meter.heard
    if association.counter_fell and item == 0:
        row.anomaly = Anomaly.REPLAY
    _describe(row, association)
    return row


@kernel
def held_row(log: Log, association: Association) -> int:
    """The place of an answered request that the next may say more about, or NONE."""
    return waiting(log, key_of(log, association, _HELD, 0)) if association.holds_row else NONE


@rare_kernel
def accept(dlms: Dlms, log: Log, flow: Flow, strength: int, ciphered: bool) -> None:
    is_weaker = accept_terms(meter_of(dlms, log, flow), strength, ciphered)
    if is_weaker and not is_anonymous(dlms, log, flow):
        report_anomaly(dlms, log, flow, Anomaly.DOWNGRADE)


@kernel
def _follow_poll(dlms: Dlms, log: Log, flow: Flow, row: Operation) -> bool:
    """Mark a change that comes with a meter's first poll. True if its reads may be still to come."""
    association, meter = current(dlms, flow), meter_of(dlms, log, flow)
    if row.action == Action.READ and row.outcome != Outcome.REFUSED:
        association.has_read = True
        note_poll(meter, log)
        held = held_row(log, association)
        if held != NONE and row_at(log, held).detail != NEEDS_SCRIPT:
            row_at(log, held).in_first_poll, association.holds_row = True, False
            finish(log, held)
    elif row.action == Action.WRITE or row.action == Action.INVOKE:
        row.after_read = association.has_read
        row.in_first_poll = association.has_read and is_in_first_poll(meter, log)
        return not meter.first_polled
    return False


@rare_kernel
def settle(dlms: Dlms, log: Log, flow: Flow, place: int, outcome: Outcome, refusal: Refusal) -> None:
    """The meter has answered the request that waits at `place`."""
    association, meter, row = current(dlms, flow), meter_of(dlms, log, flow), row_at(log, place)
    hear(dlms.meters, meter, log)
    note_answer(log, flow, dlms.message.side, place, outcome, refusal)
    _describe(row, association)
    row.broadcast, row.anomaly = False, Anomaly.REPLAY if association.counter_fell else Anomaly.NONE
    association.counter_fell = False
    if refusal == Refusal.CREDENTIALS:
        flow.session.failures = one_more(flow.session.failures + 0)
    if outcome == Outcome.CONFIRMED:
        if row.action == Action.LOGIN and association.saw_opening and not association.authenticating:
            accept(dlms, log, flow, association.strength + 0, association.ciphered)
        elif row.action >= Action.WRITE and meter.ciphered and not row.ciphered:
            accept(dlms, log, flow, meter.strength + 0, False)
    if _follow_poll(dlms, log, flow, row) or row.detail == NEEDS_SCRIPT:
        association.holds_row = True
        hold(log, place, key_of(log, association, _HELD, 0))
    else:
        finish(log, place)


@rare_kernel
def assume_login(dlms: Dlms, log: Log, flow: Flow, key: int) -> None:
    """A rejection shows that there was a login, even where only the meter's side is captured."""
    ask(log, flow, current(dlms, flow).client_side + 0, key, Action.LOGIN, 0).code = AARQ
