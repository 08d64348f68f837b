"""Every public capture, conversation by conversation, against tshark."""

import csv
import subprocess
from collections import Counter, defaultdict
from itertools import takewhile

import pytest
from scapy.layers.inet import IP
from scapy.utils import wrpcap

from feature_extractor.addresses import address_text
from feature_extractor.capture.files import CaptureFiles
from feature_extractor.errors import InputError
from feature_extractor.sensor import Sensor

FIELDS = ["frame.protocols", "frame.time_epoch", "tcp.stream", "ip.src", "ip.dst", "ipv6.src", "ipv6.dst"]
FIELDS += ["tcp.srcport", "tcp.dstport", "udp.srcport", "udp.dstport"]
MARKER = "203.0.113.254"
# Where we differ on purpose, with the number of conversations affected in each way.
EXPLAINED = {
    # A datagram whose head was captured counts, even if a later fragment was not. tshark leaves it out.
    "attack/stopddos/amp.dns.RRSIG.fragmented.pcap": {"only ours": 12, "packets": 3},
    "formats/zeek/gtp1_gn_normal_incl_fragmentation.pcap": {"packets": 1},
    "formats/ttproto/echo_req_and_reply_and_other_packets_with_openmote_sniffer.pcap": {
        "only ours": 1,
        "packets": 1,
    },
    # A DNS or NTP query was answered, and its ephemeral port was later used for another.
    "benign/iot-sentinel/HueBridge_Setup-C-1-STA.pcap": {"connections": 1},
    "benign/iot-sentinel/HueBridge_Setup-C-13-STA.pcap": {"connections": 1},
    "benign/ndpi/nest_log_sink.pcap": {"connections": 1},
    # We take a routing header's final destination, as `tshark -z conv` does; `ipv6.dst` is the next hop.
    "formats/pcapplusplus/ipv6_options.pcap": {"only ours": 1, "only tshark": 1},
    "formats/zeek/ipv6-hbh-routing0.pcap": {"only ours": 1, "only tshark": 1},
    # The same addresses and ports on several VLANs are several connections.
    "formats/zeek/vlan-collisions.pcap": {"connections": 1},
}
NETLINK = "formats/pcapplusplus/microsecs_big_endian.pcap"
FAST = ["-o", "tcp.desegment_tcp_streams:FALSE", "-o", "tcp.analyze_sequence_numbers:FALSE"]


def innermost(line):
    """A packet's innermost TCP or UDP header. What an ICMP error quotes is no packet."""
    fields = {name: text.split(",") for name, text in zip(FIELDS, line.split("\t"), strict=True)}
    depth, found, network = Counter(), None, None
    for layer in fields["frame.protocols"][0].split(":"):
        if layer in ("icmp", "icmpv6"):
            return None
        if layer in ("ip", "ipv6"):
            network = layer, depth[layer]
        elif layer in ("tcp", "udp") and network and fields[f"{layer}.dstport"] != [""]:
            source, target = (fields[f"{network[0]}.{end}"][network[1]] for end in ("src", "dst"))
            ports = [int(fields[f"{layer}.{end}port"][depth[layer]]) for end in ("src", "dst")]
            found = (layer, source, ports[0], target, ports[1]), fields["tcp.stream"][-1]
        depth[layer] += 1
    return found and (*found, float(fields["frame.time_epoch"][0] or 0))


def tshark_packets(paths, folder):
    """One run over all the files joined, since tshark takes longer to start than to read most of them."""
    joined, marker = folder / "joined.pcapng", folder / "marker.pcap"
    wrpcap(str(marker), IP(src=MARKER, dst=MARKER))
    subprocess.run(
        ["mergecap", "-a", "-w", joined, *(part for path in paths for part in (path, marker))], check=True
    )
    command = ["tshark", "-n", "-r", joined, *FAST, "-T", "fields", *(f"-e{field}" for field in FIELDS)]
    lines = iter(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())
    for path in paths:
        packets = map(innermost, takewhile(lambda line: f"{MARKER}\t{MARKER}" not in line, lines))
        yield path, list(filter(None, packets))


def conversation(protocol, source, source_port, target, port):
    return protocol, *sorted([(source, source_port), (target, port)])


def ours(path):
    packets, rows, sensor = Counter(), Counter(), Sensor(final_only=True)
    for batch in sensor.read(CaptureFiles([path])):
        for row in batch.connections[
            (batch.connections["protocol"] == 6) | (batch.connections["protocol"] == 17)
        ]:
            protocol = "tcp" if row["protocol"] == 6 else "udp"
            source, target = (
                (address_text(row[end].item()), int(row[f"{end}_port"])) for end in ("src", "dst")
            )
            packets[protocol, *source, *target] += int(row["src_packets"])
            packets[protocol, *target, *source] += int(row["dst_packets"])
            rows[conversation(protocol, *source, *target)] += 1
    return +packets, rows, sensor.totals()


def differences(path, theirs):
    packets, rows, totals = ours(path)
    expected = Counter(key for key, _, _ in theirs)
    streams, times = defaultdict(set), defaultdict(list)
    for key, stream, ts in theirs:
        streams[conversation(*key)].add(stream)
        times[conversation(*key)].append(ts)
    found = Counter()
    for key in packets.keys() | expected.keys():
        if packets[key] != expected[key]:
            found["only ours" if not expected[key] else "only tshark" if not packets[key] else "packets"] += 1
    for key in rows.keys() & streams.keys():
        # tshark has no timeouts. Ours may end a connection after two silent minutes.
        silences = sum(
            later - earlier > 120 for earlier, later in zip(times[key], times[key][1:], strict=False)
        )
        if not len(streams[key]) <= rows[key] <= len(streams[key]) + silences:
            found["connections"] += 1
    assert totals.read == totals.used + sum(totals.skipped.values())
    return dict(found)


def test_every_public_capture_agrees_with_tshark(shared_data, tmp_path):
    root, found, compared = shared_data / "captures", {}, 0
    with (root / "manifest.csv").open() as manifest:
        paths = [root / row["path"] for row in csv.DictReader(manifest)]
    for path, theirs in tshark_packets(paths, tmp_path):
        compared += len(theirs)
        if path == root / NETLINK:
            assert not theirs
            with pytest.raises(InputError, match="link type 253"):
                ours(path)
        elif difference := differences(path, theirs):
            found[str(path.relative_to(root))] = difference
    assert found == EXPLAINED and compared > 300_000
