"""Takes a frame through its headers, one decoder after another."""

from feature_extractor.compiled.intrinsics import copy
from feature_extractor.compiled.jit import hot_kernel, kernel, rare_kernel
from feature_extractor.compiled.layout import Bytes
from feature_extractor.decode import ip, link, lowpan, transport, tunnels, wifi
from feature_extractor.decode.packet import Layer, Packet, Skip, skip
from feature_extractor.decode.wiring import TZSP_PORT

MAX_HEADERS = 32  # room for five tunnels, each with its own link header and VLAN tag


@rare_kernel
def _rare_header(packet: Packet, data: Bytes, layer: Layer) -> Layer:
    if layer == Layer.LLC:
        return link.llc(packet, data)
    if layer == Layer.COOKED:
        return link.cooked(packet, data)
    if layer == Layer.COOKED_V2:
        return link.cooked_v2(packet, data)
    if layer == Layer.LOOPBACK:
        return link.loopback(packet, data)
    if layer == Layer.PPP:
        return link.ppp(packet, data)
    if layer == Layer.PPPOE:
        return link.pppoe(packet, data)
    if layer == Layer.CISCO_HDLC:
        return link.cisco_hdlc(packet, data)
    if layer == Layer.MPLS:
        return link.mpls(packet, data)
    if layer == Layer.NFLOG:
        return link.nflog(packet, data)
    if layer == Layer.PFLOG:
        return link.pflog(packet, data)
    if layer == Layer.HSR:
        return link.hsr(packet, data)
    if layer == Layer.PPI:
        return wifi.ppi(packet, data)
    if layer == Layer.RADIOTAP:
        return wifi.radiotap(packet, data)
    if layer == Layer.WIFI:
        return wifi.wifi(packet, data)
    if layer == Layer.WPAN_WITH_CHECKSUM:
        packet.end -= 2
        return Layer.WPAN
    if layer == Layer.WPAN:
        return lowpan.wpan(packet, data)
    if layer == Layer.WPAN_TAP:
        return lowpan.wpan_tap(packet, data)
    if layer == Layer.LOWPAN:
        return lowpan.lowpan(packet, data)
    if layer == Layer.IPV6_EXTENSION:
        return ip.ipv6_extension(packet, data)
    if layer == Layer.GRE:
        return tunnels.gre(packet, data)
    if layer == Layer.ERSPAN:
        return tunnels.erspan(packet, data)
    if layer == Layer.VXLAN:
        return tunnels.vxlan(packet, data)
    if layer == Layer.GENEVE:
        return tunnels.geneve(packet, data)
    if layer == Layer.GTP:
        return tunnels.gtp(packet, data)
    if layer == Layer.ZEP:
        return tunnels.zep(packet, data)
    if layer == Layer.TZSP:
        return tunnels.tzsp(packet, data)
    return skip(packet, Skip.ARP)


@kernel
def _header(packet: Packet, data: Bytes, layer: Layer) -> Layer:
    if layer == Layer.ETHERNET:
        return link.ethernet(packet, data)
    if layer == Layer.IP:
        return ip.ip(packet, data)
    if layer == Layer.TCP:
        return transport.tcp(packet, data)
    if layer == Layer.UDP:
        return transport.udp(packet, data)
    if layer == Layer.ICMP:
        return transport.icmp(packet, data)
    if layer == Layer.VLAN:
        return link.vlan(packet, data)
    return _rare_header(packet, data, layer)


@kernel
def _is_mirrored_frame(packet: Packet, outer: Packet) -> bool:
    is_sound = packet.skip == Skip.ARP or packet.skip == Skip.NOT_TCP_UDP_OR_ICMP
    return is_sound and outer.target_port == TZSP_PORT


@hot_kernel
def decode(packet: Packet, outer: Packet, data: Bytes, layer: Layer) -> Layer:
    """Read down to the innermost TCP, UDP or ICMP header. Returns DECODED, SKIPPED or FRAGMENT.

    UDP to a tunnel's port that carries no connection counts as plain UDP, so those ports hide nothing.
    `outer` is scratch space for that. But what a mirror carries is read as it would be on the wire.
    """
    in_udp_tunnel, headers = False, 0
    # The usual headers go in a straight line, which the processor predicts far better than the loop.
    if layer == Layer.ETHERNET:
        layer, headers = link.ethernet(packet, data), 1
    if layer == Layer.IP:
        layer, headers = ip.ip(packet, data), headers + 1
    if layer == Layer.TCP:
        return transport.tcp(packet, data)
    while layer > Layer.FRAGMENT:
        was_udp = layer == Layer.UDP
        headers += 1
        layer = _header(packet, data, layer) if headers <= MAX_HEADERS else skip(packet, Skip.NESTED_TOO_DEEP)
        if was_udp and layer > Layer.FRAGMENT:
            copy(outer, packet)
            in_udp_tunnel = True
    if layer == Layer.SKIPPED and in_udp_tunnel and not _is_mirrored_frame(packet, outer):
        copy(packet, outer)
        return Layer.DECODED
    return layer
