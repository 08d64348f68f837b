"""How a connection turned out for whoever started it, in the same terms for TCP, UDP and ICMP."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.content.ssh import ssh_failures
from feature_extractor.decode.packet import TCP
from feature_extractor.flows import tcp
from feature_extractor.flows.flow import Flow, actor, peer


@kernel
def replies(flow: Flow) -> int:
    return peer(flow).packets + flow.icmp_replies


@kernel
def is_accepted(flow: Flow) -> bool:
    """The other end took part, rather than staying silent or resetting."""
    if flow.protocol != TCP:
        return replies(flow) > 0
    return peer(flow).sent_syn or peer(flow).sent_ack or peer(flow).bytes > 0


@kernel
def is_refused(flow: Flow) -> bool:
    return not is_accepted(flow) and (flow.refused_by_icmp or replies(flow) > 0)


@kernel
def is_served(flow: Flow) -> bool:
    """Data went both ways."""
    return actor(flow).bytes > 0 and peer(flow).bytes > 0


@kernel
def is_half_open(flow: Flow) -> bool:
    """The handshake was answered and never completed."""
    return peer(flow).sent_syn and not actor(flow).sent_ack


@kernel
def is_open(flow: Flow) -> bool:
    return flow.protocol == TCP and is_accepted(flow) and actor(flow).sent_ack and not tcp.is_closed(flow)


@kernel
def auth_failures(flow: Flow) -> int:
    return flow.content.failed_logins + ssh_failures(flow.content, tcp.is_closed(flow))
