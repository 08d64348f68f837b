"""File formats, rotation and damage."""

import gzip
import lzma
import struct

import pytest

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.errors import InputError
from tests.feature_extractor.traces import (
    ETHERNET,
    START,
    Result,
    Talk,
    block,
    ether,
    exchange,
    has,
    interface,
    merged,
    packet_blocks,
    pcap,
    pcapng,
    section,
    udp,
)

TRACE = merged(
    Talk(at=0.5).open().say(b">" + bytes(900)).wait(3).say(b"<" + bytes(300)).close().packets,
    [udp(0.25), udp(4.5, port=53)],
)


def two_sections():
    first = (
        section() + interface(ETHERNET) + interface(resolution=9) + packet_blocks(TRACE[:3], 1, "<", 10**9)
    )
    framed = [(at, ether() / packet) for at, packet in TRACE[3:6]]
    long_comment = block(0x0BAD, bytes(3 << 20))
    return first + packet_blocks(framed) + long_comment + pcapng(TRACE[6:], ">")


def with_time_offset():
    return section() + interface(offset=START) + packet_blocks([(at - START, packet) for at, packet in TRACE])


FORMS = {
    "big-endian": lambda: pcap(TRACE, order=">"),
    "nanoseconds": lambda: pcap(TRACE, per_second=10**9),
    "big-endian nanoseconds": lambda: pcap(TRACE, order=">", per_second=10**9),
    "headers only": lambda: pcap(TRACE, snap_length=40),
    "cut inside the TCP header": lambda: pcap(TRACE, snap_length=34),
    "gzip": lambda: gzip.compress(pcap(TRACE)),
    "two gzip members": lambda: gzip.compress(pcap(TRACE)[:99]) + gzip.compress(pcap(TRACE)[99:]),
    "pcapng": lambda: pcapng(TRACE),
    "pcapng, big-endian": lambda: pcapng(TRACE, ">"),
    "pcapng, milliseconds": lambda: pcapng(TRACE, resolution=3),
    "pcapng, all 64 bits of time": lambda: pcapng(TRACE, resolution=10),
    "pcapng, binary fractions": lambda: pcapng(TRACE, resolution=128 + 20),
    "pcapng, a time offset": with_time_offset,
    "pcapng, sections and interfaces": two_sections,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_capture_gives_the_same_rows(form, extract):
    plain, result = extract(TRACE), extract(FORMS[form](), name="misleading.txt")
    has(plain.rows[1], ts=START + 0.5, duration=3, src_bytes=900, dst_bytes=300, flag="SF")
    assert result.rows == plain.rows and not result.warnings


def test_packets_without_a_time_do_not_disturb_the_clock(extract):
    def simple(packets):
        return b"".join(block(3, struct.pack("<I", len(packet)) + bytes(packet)) for _, packet in packets)

    packets = exchange()
    blocks = simple(packets[:2]) + packet_blocks(packets[2:5]) + simple([*packets[5:], udp()])
    tcp, datagram = extract(section() + interface() + blocks).rows
    has(tcp, flag="SF", duration=0, src_packets=5, dst_packets=3)
    has(datagram, ts=START + 0.004)


def test_rotated_files_are_one_stream_whatever_their_names(save, extract):
    parts = [save(TRACE[:4], "ring/z"), save(pcapng(TRACE[4:7]), "ring/m"), save(TRACE[7:], "ring/a")]
    save(b"notes", "ring/README")
    folder = Result(parts[0].parent)
    assert folder.rows == Result(*reversed(parts)).rows == extract(TRACE).rows
    assert folder.warnings == [f"{parts[0].parent}/README: not a pcap or pcapng file; left out"]


def test_captures_that_overlap_in_time_share_nothing(save, extract):
    twice = Result(save(TRACE), save(TRACE)).rows
    assert twice[::2] == twice[1::2] == extract(TRACE).rows


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_file_cut_anywhere_gives_the_packets_before_the_cut(write, extract):
    packets = exchange()
    whole, before_last = write(packets), len(write(packets[:-1]))
    for size in range(before_last + 1, len(whole), 5):
        result = extract(whole[:size])
        assert result.totals.read == 7 and result.row["flag"] == "SF"
        assert "is cut off in its last record" in result.warnings[0]


def test_a_cut_off_gzip_stream_gives_what_it_holds(extract):
    result = extract(gzip.compress(pcap(TRACE), compresslevel=0)[:-30])
    assert result.totals.read == len(TRACE) - 1 and "gzip" in result.warnings[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pcap(TRACE) + b"\xff" * 40, "impossible length"),
        (pcapng(TRACE) + bytes(40), "impossible length"),
        (pcapng(TRACE) + packet_blocks(TRACE, number=7), "undeclared interface"),
    ],
    ids=["pcap", "pcapng", "interface"],
)
def test_damage_is_named_and_the_rest_is_kept(content, words, extract):
    result = extract(content)
    assert result.rows == extract(TRACE).rows and words in result.warnings[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"time,source\n1,2\n", "not a pcap or pcapng file"),
        (gzip.compress(b"time,source\n", mtime=0), "not a pcap or pcapng file"),
        (lzma.compress(b"packets"), "compressed with xz"),
        (b"snoop\0\0\0", "editcap"),
    ],
)
def test_other_files_are_refused_by_name(content, words, save):
    with pytest.raises(InputError, match=f"x.pcap: .*{words}"):
        CaptureFiles([save(content, "x.pcap")])


def test_a_link_type_that_we_do_not_decode_is_never_an_empty_success(save):
    strange = save(TRACE, "usb.pcap", link_type=220)
    with pytest.raises(InputError, match=r"usb\.pcap: link type 220 is not supported"):
        Result(strange)
    among_others = Result(strange, save(exchange()))
    assert among_others.warnings == [f"{strange}: link type 220 is not supported"]
    assert (
        among_others.totals.skipped == {"unsupported link type": len(TRACE)} and len(among_others.rows) == 1
    )


def test_a_capture_without_packets_is_no_error(extract):
    assert str(extract([]).totals) == "0 packets read = 0 used + 0 skipped; 0 connections"


@pytest.mark.parametrize("final_only", [True, False])
@pytest.mark.parametrize("name", ["darpa98/sample_data01.tcpdump.pcap", "sanders/synscan.pcapng"])
def test_records_depend_neither_on_the_batch_size_nor_on_the_hash_seed(name, final_only, shared_data):
    path = shared_data / "captures/attack" / name
    usual = Result(path, final_only=final_only).batch
    for read_size in (61, 4099, 1 << 20):
        other = Result(path, final_only=final_only, read_size=read_size).batch
        assert (other.connections == usual.connections).all() and (other.features == usual.features).all()
