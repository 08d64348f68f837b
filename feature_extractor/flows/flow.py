"""What is kept about one connection."""

from enum import IntEnum, auto
from typing import Annotated

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bool, Int8, Int16, Int32, Int64
from feature_extractor.compiled.table import QueuedSlot
from feature_extractor.decode.packet import Address
from feature_extractor.protocols.session import Session

ORIGINATOR, RESPONDER = 0, 1
MAX_HELD_SEGMENTS = 4


class Ending(IntEnum):
    NOT_YET = 0
    TIMEOUT = auto()
    PORTS_REUSED = auto()
    EVICTED = auto()
    END_OF_CAPTURE = auto()


class Endpoint:
    address: Address
    hardware: Int64  # that its first packet came from, or 0
    packets: Int64
    bytes: Int64
    # TCP stream offsets count from `base`, and so never wrap.
    lowest: Int64
    highest: Int64
    gap_start: Int64  # every byte that is still missing lies between these two
    gap_end: Int64
    delivered: Int64  # how far the payload has been inspected
    base: Int32  # a sequence number
    missing: Int32
    network: Int32
    port: Int32
    held: Annotated[list[Int16], MAX_HELD_SEGMENTS]  # early segments, waiting for those before them
    matcher_state: Int16
    held_count: Int8
    has_base: Bool
    sent_syn: Bool
    sent_fin: Bool
    sent_ack: Bool


class Content:
    """KDD's content columns, and the little that must be remembered to find them."""

    hot: Int16
    failed_logins: Int16
    compromised: Int16
    su_attempted: Bool
    root_prompts: Int16
    file_creations: Int16
    shells: Int16
    access_files: Int16
    outbound_commands: Int16
    logged_in: Bool
    login_accepted: Bool  # unlike KDD's `logged_in`, never for a web page that asks for no password
    names_scanner: Bool
    root_shell: Bool
    host_name: Bool
    guest_name: Bool
    offered_credentials: Bool
    prompt: Int8
    dialect: Int8
    turn_bytes: Int32  # inspected since the speaker last changed
    ssh_stage: Int8
    ssh_acceptance_size: Int16
    ssh_replies: Int16
    ssh_recent: Int64


class Counted:
    """What the live windows have been told of this connection so far."""

    settled: Bool
    failed: Bool
    served: Bool
    open: Bool
    auth_failures: Int32
    packets: Int64


class Flow(QueuedSlot):
    """It fills seven cache lines exactly, so a new field costs 4 MB and some speed."""

    queue: Int8
    protocol: Int8
    service: Int8
    first_sender: Int8
    last_speaker: Int8  # who sent payload last
    first_to_reset: Int8
    reset: Bool  # before both ends had closed
    superseded: Bool  # a new connection has taken its ports
    odd_flags: Bool
    refused_by_icmp: Bool
    solicited: Bool  # an ICMP message that answers a known connection
    second_of_tuple: Bool  # the same addresses and ports are in use on another VLAN
    in_kdd_windows: Bool
    greeting: Int8  # the bit of the protocol family that the client began with
    deadline: Int64
    id: Int64
    ts: Int64
    started: Int64  # by the sensor's clock, which never runs backwards
    last_active: Int64
    turns: Int32
    last_size: Int32  # of the first sender's latest payload
    size_changes: Int32
    icmp_replies: Int32
    urgent: Int32
    wrong_fragments: Int32
    ends: Annotated[list[Endpoint], 2]
    content: Content
    session: Session
    counted: Counted


@kernel
def actor(flow: Flow) -> Endpoint:
    """The end that was heard first: the originator, unless that was inferred, as in a reflection attack."""
    return flow.ends[flow.first_sender]


@kernel
def peer(flow: Flow) -> Endpoint:
    return flow.ends[1 - flow.first_sender]
