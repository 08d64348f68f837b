"""Writes a flow down as a record: who it is between, and its features."""

from feature_extractor.columns import ConnectionFeatures, KddFeatures, MeteringFeatures
from feature_extractor.compiled.intrinsics import copy
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import SECOND, Int8, Int32, Int64
from feature_extractor.decode.packet import (
    TCP,
    UDP,
    Address,
    is_group_address,
    is_icmp,
    is_public_address,
    same_address,
)
from feature_extractor.flows import outcome, tcp
from feature_extractor.flows.flow import ORIGINATOR, RESPONDER, Content, Flow, actor, peer
from feature_extractor.protocols.session import Session
from feature_extractor.records.vocabulary import PROTOCOLS
from feature_extractor.windows import kdd

_KDD_TCP, _KDD_UDP, _KDD_ICMP = range(len(PROTOCOLS))


class Connection:
    flow_id: Int64
    ts: Int64  # epoch nanoseconds of the first packet
    last_ts: Int64
    clock: Int64  # when the snapshot was taken, by the sensor's clock, which never runs backwards
    # In the detector's stream `src` is the end that was heard first. In final records it is the originator.
    src: Address
    dst: Address
    src_packets: Int64
    dst_packets: Int64
    src_bytes: Int64
    dst_bytes: Int64
    # The Ethernet address that each end's packets came from, or 0. Beyond a router, it is the router's.
    src_hardware: Int64
    dst_hardware: Int64
    src_port: Int32  # ICMP: type
    dst_port: Int32  # ICMP: code
    slot: Int32  # below MAX_FLOWS, and unique among the flows alive at one time
    protocol: Int8
    ending: Int8
    service_port: Int32  # the responder's


@kernel
def describe(connection: Connection, flow: Flow, source_side: int) -> None:
    source, target = flow.ends[source_side], flow.ends[1 - source_side]
    connection.flow_id, connection.protocol = flow.id, flow.protocol
    connection.ts, connection.last_ts = flow.ts, flow.ts + flow.last_active - flow.started
    copy(connection.src, source.address)
    copy(connection.dst, target.address)
    connection.src_port, connection.dst_port = source.port, target.port
    connection.src_packets, connection.dst_packets = source.packets, target.packets
    connection.src_bytes, connection.dst_bytes = source.bytes, target.bytes
    connection.src_hardware, connection.dst_hardware = source.hardware, target.hardware
    connection.service_port = flow.ends[RESPONDER].port


@kernel
def _rate(part: int, whole: int) -> float:
    """To two decimals, halves rounded up."""
    return (200 * part + whole) // (2 * whole) / 100


@kernel
def _diversity(distinct: int, whole: int) -> float:
    return _rate(distinct, whole) if distinct > 1 else 0.0


@kernel
def _write_content(row: KddFeatures, content: Content) -> None:
    row.hot, row.num_failed_logins, row.logged_in = content.hot, content.failed_logins, content.logged_in
    row.num_compromised, row.root_shell = content.compromised, content.root_shell
    row.su_attempted, row.num_root = content.su_attempted, content.root_prompts
    row.num_file_creations, row.num_shells = content.file_creations, content.shells
    row.num_access_files, row.num_outbound_cmds = content.access_files, content.outbound_commands
    row.is_host_login = content.logged_in and content.host_name
    row.is_guest_login = content.logged_in and content.guest_name


@kernel
def write_traffic(row: KddFeatures, entrant: kdd.Entrant) -> None:
    seen = entrant.neighbours[kdd.HOST]
    row.count = seen.count
    row.serror_rate, row.rerror_rate = _rate(seen.syn_errors, seen.count), _rate(seen.rejections, seen.count)
    row.same_srv_rate, row.diff_srv_rate = _rate(seen.same, seen.count), _diversity(seen.distinct, seen.count)
    seen = entrant.neighbours[kdd.SERVICE]
    row.srv_count = seen.count
    row.srv_serror_rate = _rate(seen.syn_errors, seen.count)
    row.srv_rerror_rate = _rate(seen.rejections, seen.count)
    row.srv_diff_host_rate = _diversity(seen.distinct, seen.count)
    seen = entrant.neighbours[kdd.HOST_HISTORY]
    row.dst_host_count = seen.count
    row.dst_host_same_srv_rate = _rate(seen.same, seen.count)
    row.dst_host_diff_srv_rate = _diversity(seen.distinct, seen.count)
    row.dst_host_serror_rate = _rate(seen.syn_errors, seen.count)
    row.dst_host_rerror_rate = _rate(seen.rejections, seen.count)
    row.dst_host_same_src_port_rate = _rate(entrant.neighbours[kdd.PORT_HISTORY].same, seen.count)
    seen = entrant.neighbours[kdd.SERVICE_HISTORY]
    row.dst_host_srv_count = seen.count
    row.dst_host_srv_diff_host_rate = _diversity(seen.distinct, seen.count)
    row.dst_host_srv_serror_rate = _rate(seen.syn_errors, seen.count)
    row.dst_host_srv_rerror_rate = _rate(seen.rejections, seen.count)


@kernel
def write_kdd(row: KddFeatures, flow: Flow) -> None:
    originator, responder = flow.ends[ORIGINATOR], flow.ends[RESPONDER]
    row.duration = (flow.last_active - flow.started) // SECOND
    row.protocol_type = _KDD_TCP if flow.protocol == TCP else _KDD_UDP if flow.protocol == UDP else _KDD_ICMP
    row.service, row.flag = flow.service, tcp.flag(flow)
    row.src_bytes, row.dst_bytes = originator.bytes, responder.bytes
    same_ports = originator.port == responder.port and not is_icmp(flow.protocol + 0)
    row.land = same_ports and same_address(originator.address, responder.address)
    row.wrong_fragment, row.urgent = flow.wrong_fragments, flow.urgent
    _write_content(row, flow.content)


@kernel
def write_connection(row: ConnectionFeatures, flow: Flow) -> None:
    row.is_tcp, row.is_icmp = flow.protocol == TCP, is_icmp(flow.protocol + 0)
    row.seconds, row.turns = (flow.last_active - flow.started) / SECOND, flow.turns
    row.sent_packets, row.sent_bytes = actor(flow).packets, actor(flow).bytes
    row.reply_packets, row.reply_bytes = outcome.replies(flow), peer(flow).bytes
    row.accepted, row.refused = outcome.is_accepted(flow), outcome.is_refused(flow)
    row.half_open, row.still_open = outcome.is_half_open(flow), outcome.is_open(flow)
    row.midstream = flow.protocol == TCP and not actor(flow).sent_syn
    row.reversed = flow.first_sender == RESPONDER
    row.solicited, row.odd_flags = flow.solicited, flow.odd_flags
    row.outbound = is_public_address(peer(flow).address) and not is_public_address(actor(flow).address)
    row.names_scanner = flow.content.names_scanner
    row.sent_fin = actor(flow).sent_fin
    row.sent_reset = flow.reset and flow.first_to_reset == flow.first_sender
    row.size_changes, row.login_accepted = flow.size_changes, flow.content.login_accepted
    row.to_group, row.auth_failures = is_group_address(peer(flow).address), outcome.auth_failures(flow)


@kernel
def write_metering(row: MeteringFeatures, session: Session) -> None:
    row.meter_associations, row.meter_failures = session.associations, session.failures
    row.meter_reads, row.meter_writes, row.meter_actions = session.reads, session.writes, session.actions
