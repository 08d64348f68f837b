"""One DLMS APDU: takes off what is wrapped round it, and hands it to the reader of its kind."""

from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols import spools
from feature_extractor.protocols.dlms import ciphering, opening, requests, responses, services, tags
from feature_extractor.protocols.dlms.association import Dlms, meter_of, select
from feature_extractor.protocols.dlms.requests import NO_INVOKE_ID
from feature_extractor.protocols.dlms.tags import EITHER, NOTIFICATION, REQUEST
from feature_extractor.protocols.encoding import length, number, peek
from feature_extractor.protocols.log import Log, digest, waiting
from feature_extractor.protocols.meters import hear
from feature_extractor.protocols.operation import Action, Outcome, Refusal

_LAST_BLOCK = 0x80
_LONGEST_NUMBER = 7  # bytes of an address that fit a unit
_FIELDS_BEFORE_SIGNED = 5  # a transaction id, two titles, a time and other information


@rare_kernel
def _read_plain(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, size: int) -> bool:
    tag, side = peek(apdu, 0), dlms.message.side
    if not tags.is_apdu_tag(tag) or tags.IS_CIPHERED[tag] or tags.ROLE_OF[tag] == EITHER:
        return False
    role = tags.ROLE_OF[tag]
    association = select(dlms, log, flow, side if role == REQUEST else 1 - side)
    flow.session.client, flow.session.knows_client = association.client_side, True
    if tag in (tags.AARQ, tags.AARE):
        return opening.read(dlms, log, flow, apdu, size)
    if tag == tags.RELEASE:
        association.invoke_id = NO_INVOKE_ID
        requests.begin(dlms, log, flow, 0, Action.LOGOUT, tag)
    elif tag == tags.RELEASED:
        place = waiting(log, requests.key_of(log, association, NO_INVOKE_ID, 0))
        if place != NONE:
            requests.settle(dlms, log, flow, place, Outcome.CONFIRMED, Refusal.NONE)
    elif role == NOTIFICATION:
        hear(dlms.meters, meter_of(dlms, log, flow), log)
    elif role == REQUEST:
        return services.read_request(dlms, log, flow, apdu)
    else:
        return responses.read_response(dlms, log, flow, apdu)
    return True


@kernel
def _read_whole(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, size: int) -> bool:
    dlms.message.size = size
    if peek(apdu, 0) == tags.SIGNED:
        size, at = length(apdu, ciphering.after_strings(apdu, 1, _FIELDS_BEFORE_SIGNED))
        apdu = apdu[at : at + max(size, 0)]
    tag, start, end = peek(apdu, 0), 0, size
    dlms.message.is_protected = tag >= 0 and tags.IS_CIPHERED[tag]
    if dlms.message.is_protected:
        start, end = ciphering.read(dlms, log, flow, apdu, size)
        if start <= 0:
            return start == 0
    return _read_plain(dlms, log, flow, apdu[start:end], end - start)


@kernel
def _read_gateway_header(dlms: Dlms, apdu: Bytes) -> int:
    """A network, and the address of a meter on it. Returns the header's size."""
    meter_side, address_size = dlms.message.side ^ (peek(apdu, 0) == tags.GATEWAY_REQUEST), peek(apdu, 2)
    end = 3 + address_size
    is_number = address_size <= _LONGEST_NUMBER
    dlms.message.names[meter_side] = (
        number(apdu, 3, address_size) if is_number else digest(1, apdu[1:end]) >> 8
    )
    return end


@rare_kernel
def read(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, size: int) -> bool:
    """`apdu` is the head of `size` bytes. Says whether it was well formed."""
    side = dlms.message.side
    if peek(apdu, 0) in (tags.GATEWAY_REQUEST, tags.GATEWAY_RESPONSE) and peek(apdu, 2) >= 0:
        header_size = _read_gateway_header(dlms, apdu)
        apdu, size = apdu[header_size:], size - header_size
    in_blocks = peek(apdu, 0) == tags.BLOCK
    if in_blocks:  # general block transfer: flags, a block number, the one acknowledged, then data
        piece_size, at = length(apdu, 6)
        if piece_size <= 0:  # it only acknowledges
            return True
        if number(apdu, 2, 2) == 1:
            spools.release(log.spools, flow, side, spools.BLOCKS)
        spool = spools.append(log.spools, flow, side, spools.BLOCKS, apdu[at : at + piece_size], piece_size)
        if not peek(apdu, 1) & _LAST_BLOCK:
            return True
        apdu, size = spool.data[: spool.held], spool.size
    is_well_formed = _read_whole(dlms, log, flow, apdu, size) or len(apdu) < size
    if in_blocks:
        spools.release(log.spools, flow, side, spools.BLOCKS)
    return is_well_formed
