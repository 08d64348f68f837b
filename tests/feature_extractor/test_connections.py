"""States, directions, byte counts, and when records appear."""

from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import ICMPv6EchoRequest

from tests.feature_extractor.traces import CLIENT, SERVER, Talk, exchange, has, ip, merged, udp

YEAR = 365 * 86400


@pytest.mark.parametrize(
    ("script", "flag"),
    [
        (">S <SA >A >FA <FA >A", "SF"),
        (">S <SA >A <FA >FA <A", "SF"),
        (">S <SA >A >FA <A <FA >A >R", "SF"),
        (">S <S >SA <SA >FA <FA", "SF"),
        (">S", "S0"),
        (">S <SA >A", "S1"),
        (">S <SA >A >FA <A", "S2"),
        (">S <SA >A <FA >A", "S3"),
        (">S >F", "SH"),
        (">S <RA", "REJ"),
        (">S <SA >R", "RSTO"),
        (">S <SA >A <R >R", "RSTR"),
        (">S >R", "RSTOS0"),
        (">A <A >A", "OTH"),
        ("<SA <R", "OTH"),
    ],
)
def test_each_history_is_one_record_with_its_state(script, flag, extract):
    row = extract(Talk().play(script).packets).row
    has(row, flag=flag, src_ip=CLIENT, src_packets=script.count(">"), dst_packets=script.count("<"))
    has(row, src_bytes=0, dst_bytes=0)


def test_a_resent_syn_or_a_late_fin_starts_nothing(extract):
    retried = Talk().send(0, "S", offset=0).wait(1).send(0, "S", offset=0).wait(30).open().close()
    retried.wait(60).send(1, "FA", offset=-1)
    has(extract(retried.packets).row, flag="SF", src_packets=6, dst_packets=3)


def test_ports_used_again_are_another_connection(extract):
    rows = extract(exchange() + exchange(at=0.1, sequences=[9_000_000, 77])).rows
    assert [(row["flag"], row["src_bytes"], row["src_packets"]) for row in rows] == [("SF", 5, 5)] * 2


def test_an_answered_dns_query_frees_its_port_but_other_udp_runs_on(extract):
    def asked_at(times, port):
        return merged(*([udp(at, port=port), udp(at + 0.01, SERVER, CLIENT, port, 40000)] for at in times))

    assert extract(asked_at((0, 10), 53))["src_packets"] == [1, 1]
    assert extract(asked_at((0, 0.1, 10), 53))["src_packets"] == [3]
    assert extract(asked_at((0, 10, 309, 620), 4059))["src_packets"] == [3, 1]


@pytest.mark.parametrize("port", [80, 4059, 9999])
def test_a_midstream_connection_starts_at_the_client_whoever_is_heard_first(port, extract):
    row = extract(Talk(port=port).say(b"<reading", b">ok").packets).row
    has(row, src_ip=CLIENT, dst_port=port, src_bytes=2, dst_bytes=7, flag="OTH")


def test_a_syn_outranks_the_ports(extract):
    has(extract(exchange(client_port=20, port=50000)).row, src_port=20, src_bytes=5, service="ftp_data")
    has(extract(exchange(client_port=80, port=50000)[1:]).row, src_port=80, src_bytes=5, flag="SF")


def test_both_ends_may_share_an_address(extract):
    has(extract(exchange(server=CLIENT)).row, src_port=40000, src_bytes=5, dst_bytes=7, land=0)
    has(extract(Talk(server=CLIENT, port=40000).play(">S").packets).row, land=1, flag="S0")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(first=st.sampled_from([0, 2**31 - 300, 2**32 - 300]), data=st.data())
def test_bytes_count_once_however_they_are_cut_resent_or_reordered(extract, first, data):
    resent = data.draw(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 100)), max_size=6))
    talk = Talk(sequences=[first, 0]).open()
    for start, size in data.draw(st.permutations([(start, 100) for start in range(0, 600, 100)] + resent)):
        talk.send(0, "PA", bytes(size), offset=start)
    assert extract(talk.packets).row["src_bytes"] == 600


def test_keep_alives_resets_and_what_the_capture_missed_are_no_bytes(extract):
    talk = Talk().open().say(b">hello").send(0, "A", b"\0", offset=-1).send(0, "PA", b"late", offset=1000)
    has(extract(talk.send(1, "R", b"go away").packets).row, src_bytes=9, dst_bytes=0)


def test_a_transfer_may_outgrow_the_sequence_numbers(extract):
    talk = Talk().open()
    for gigabyte in range(10):
        talk.send(1, "PA", bytes(100), offset=gigabyte * 10**9)
    assert extract(talk.packets).row["dst_bytes"] == 1000


def test_urgent_packets_are_counted(extract):
    assert extract(Talk().open().send(0, "UA", b"!").send(1, "UA", b"!").packets).row["urgent"] == 2


def test_an_icmp_request_and_its_reply_are_separate_records(extract):
    packets = [
        (0, ip() / ICMP(type=8) / bytes(56)),
        (0.1, ip(SERVER, CLIENT) / ICMP(type=0) / bytes(56)),
        (0.2, ip("2001:db8::1", "2001:db8::2") / ICMPv6EchoRequest(data=bytes(8))),
    ]
    rows = [
        (row["service"], row["flag"], row["src_bytes"], row["dst_bytes"]) for row in extract(packets).rows
    ]
    assert rows == [("eco_i", "SF", 56, 0), ("ecr_i", "SF", 56, 0), ("eco_i", "SF", 8, 0)]


def test_port_unreachable_refuses_the_datagram_that_it_quotes(snapshots):
    probe = udp()
    result = snapshots([probe, (0.1, ip(SERVER, CLIENT) / ICMP(type=3, code=3) / probe[1])])
    assert (result["refused"], result["solicited"]) == ([1, 0], [0, 1])


def test_the_detector_sees_an_unanswered_syn_within_two_seconds(snapshots):
    result = snapshots([*Talk().play(">S").packets, udp(100)])
    assert (result["clock"][0], result["accepted"][0], result["flow_id"]) == (1.5, 0, [1, 2])


def test_the_detector_sees_a_long_connection_at_intervals_and_extract_once(snapshots, extract):
    talk = Talk().open()
    for _ in range(60):
        talk.wait(0.999).say(b">x")
    packets = [*talk.close().packets, udp(200)]
    seen = snapshots(packets)
    times = seen["clock"][:-1]
    assert set(seen["flow_id"][:-1]) == {1} and times[0] == 1.5 and times[-1] < 60.6
    assert all(later - earlier <= 11 for earlier, later in pairwise(times))
    has(extract(packets).rows[0], duration=60, src_bytes=60, flag="SF")


def test_an_open_connection_survives_two_silent_hours(extract):
    has(extract(Talk().open().wait(7200).close().packets).row, duration=7200, flag="SF")


def test_time_stepping_back_and_then_far_ahead_breaks_nothing(extract):
    stepped = Talk(at=1000).open().wait(-600).say(b">hello").wait(3).close()
    result = extract(stepped.packets + exchange(at=YEAR, port=80))
    assert result["flow_id"] == [1, 2] and result["duration"] == [3, 0]
    assert [row["flag"] for row in result.rows] == ["SF", "SF"]
