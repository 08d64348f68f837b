"""Evidence files, read back with Wireshark's own tools."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from edge_agent.evidence.files import write_evidence
from edge_agent.evidence.recorder import EvidenceRecorder
from feature_extractor.capture.files import CaptureFiles
from feature_extractor.sensor import Sensor
from lab.composed.wire import Exchange, Session
from tests.detecting import START, host, new_detector, new_wire
from tests.incidents import incident

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
SCANNER, TARGET, BYSTANDER = "10.0.0.66", "10.0.0.1", "10.0.0.7"


def packets_in(path, wanted=""):
    fields = "frame.time_epoch", "frame.len", "frame.md5_hash", "frame.encap_type"
    command = ["tshark", "-n", "-o", "frame.generate_md5_hash:TRUE", "-r", path, "-Y", wanted, "-T", "fields"]
    command += [word for field in fields for word in ("-e", field)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def scan_capture(path, ports=400):
    wire = new_wire()
    for second in range(60):
        Exchange(wire, START + second, host(BYSTANDER), host(TARGET), 123).talk(bytes(48), bytes(48))
    for port in range(1, ports + 1):
        Session(wire, START + 10 + 20 * port / ports, host(SCANNER), host(TARGET), port).refuse()
    wire.write(path)
    return path


def the_scan(**changes):
    span = {"first_seen": START + 10, "last_seen": START + 30, "closed": True}
    ends = {"src_ip": SCANNER, "dest_ip": TARGET, "sources": 1, "targets": 1, "ports": 400}
    return replace(incident(**ends), **span | changes)


@pytest.mark.parametrize("piped", [False, True])
def test_replay_writes_all_packets_of_an_incident_and_no_others(tmp_path, piped):
    capture, folder = scan_capture(tmp_path / "day.pcap"), tmp_path / "new" / "evidence"
    command = [sys.executable, "-m", "meterwatch", "replay", "-" if piped else capture, "--evidence", folder]
    subprocess.run(command, input=capture.read_bytes(), capture_output=True, check=True)
    (file,) = folder.iterdir()
    assert packets_in(file) == packets_in(capture, f"ip.addr == {SCANNER}")
    assert file.stat().st_mode & 0o077 == 0


def test_packets_of_several_link_types_share_a_file(tmp_path):
    from scapy.all import ARP, IP, UDP, Ether, Raw, fragment, wrpcap

    link = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    datagram = IP(src=SCANNER, dst=TARGET) / UDP() / Raw(bytes(3001))
    frames = [link / ARP(psrc=SCANNER, pdst=TARGET), *(link / part for part in fragment(datagram))]
    for frame in frames:
        frame.time = START + 30.5
    wrpcap(str(tmp_path / "ethernet.pcap"), frames)
    raw = scan_capture(tmp_path / "raw.pcap")
    write_evidence(CaptureFiles([raw, tmp_path / "ethernet.pcap"]), [the_scan()], tmp_path)
    (file,) = tmp_path.glob("*.pcapng")
    assert packets_in(file) == packets_in(raw, f"ip.addr == {SCANNER}") + packets_in(
        tmp_path / "ethernet.pcap"
    )


def test_a_gateway_keeps_the_packets_from_before_the_alert(tmp_path):
    capture = scan_capture(tmp_path / "day.pcap", ports=9000)
    recorder = EvidenceRecorder(CaptureFiles([capture], read_size=4096), tmp_path / "evidence", 100)
    detector, revisions = new_detector(), 0
    for batch in Sensor().read(recorder):
        recorder.follow(incidents := detector.examine(batch))
        revisions += len(incidents)
    (file,) = (tmp_path / "evidence").glob("*-syn-scan-*")
    assert revisions > 1
    assert packets_in(file) == packets_in(capture, f"ip.addr == {SCANNER}")


def recorder_that_has_read(tmp_path, megabytes, ports):
    source = CaptureFiles([scan_capture(tmp_path / "day.pcap", ports)])
    recorder = EvidenceRecorder(source, tmp_path / "evidence", megabytes)
    list(recorder.fill())
    return recorder


def test_the_folder_stays_within_its_limit_and_the_least_severe_go_first(tmp_path):
    recorder = recorder_that_has_read(tmp_path, megabytes=1, ports=2000)
    critical = the_scan(severity="critical")
    recorder.follow([critical])
    (tmp_path / "evidence" / "notes.pcapng").write_text("an operator's own")
    recorder.follow(latest := [the_scan(severity="low") for _ in range(50)])
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "evidence").iterdir()}
    assert sum(sizes.values()) <= 1e6 and max(sizes.values()) < 101_000
    assert all(any(kept in name for name in sizes) for kept in (critical.id, latest[-1].id, "notes"))
    assert len(packets_in(next((tmp_path / "evidence").glob("*critical*")))) > 1000


def test_a_folder_that_cannot_be_written_is_a_problem_and_no_crash(tmp_path):
    recorder = recorder_that_has_read(tmp_path, megabytes=1, ports=10)
    (tmp_path / "evidence").write_text("in the way")
    recorder.follow([the_scan()])
    assert "cannot write evidence" in recorder.problem


def test_many_incidents_get_what_each_would_alone_however_the_capture_is_read(tmp_path):
    capture = scan_capture(tmp_path / "day.pcap")
    incidents = [
        the_scan(id=f"{number:032x}", src_ip=source, first_seen=START + 15 + number, last_seen=START + 28)
        for number, source in enumerate([SCANNER, BYSTANDER, "10.9.9.9"] * 4)
    ]
    for folder in (together := tmp_path / "together", alone := tmp_path / "alone"):
        folder.mkdir()
    write_evidence(CaptureFiles([capture], read_size=1000), incidents, together)
    for one in incidents:
        write_evidence(CaptureFiles([capture]), [one], alone)
    files = {path.name: path.read_bytes() for path in together.iterdir()}
    assert len(files) == 8 and files == {path.name: path.read_bytes() for path in alone.iterdir()}
