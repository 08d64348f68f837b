"""`meterwatch replay`."""

import json
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from edge_agent.detection import Detector
from feature_extractor.sensor import Sensor
from federation.protocol.incident import Incident
from meterwatch.commands.extract import add_captures
from meterwatch.output_files import require_writable
from meterwatch.reading import Reading, readable_twice
from models.bundle import Bundle
from models.inference import Classifier
from models.pretrained import shipped_bundle
from runtime.detection_settings import DetectionSettings
from runtime.feeds.eve import eve_alert


def add_arguments(parser: ArgumentParser) -> None:
    add_captures(parser)
    option = parser.add_argument
    option("--json", dest="as_json", action="store_true", help="One EVE alert line for each incident.")
    option("--model", type=Path, metavar="BUNDLE", help="Instead of the shipped model.")
    option(
        "--config",
        type=Path,
        metavar="FILE",
        help="Try out an agent's capture filter and detection settings.",
    )
    option("--evidence", type=Path, metavar="DIR", help="Write each incident's packets here, as a pcapng.")
    option("--report", type=Path, metavar="FILE", help="Write one web page that tells what was found.")


def replay(
    captures: list[Path],
    as_json: bool,
    model: Path | None,
    config: Path | None,
    evidence: Path | None,
    report: Path | None,
    workers: int | None,
) -> None:
    """Run the whole detector on captures. Needs no broker, config or stored state."""
    if report:
        require_writable(report)
    bundle = Bundle.load(model) if model else shipped_bundle()
    settings, capture_filter = DetectionSettings(), ""
    if config:
        from edge_agent.config import AgentConfig

        agent = AgentConfig.load(config)
        settings, capture_filter = agent.detection, agent.capture.filter
    detector = Detector(Classifier(bundle), settings=settings)

    def new_sensor() -> Sensor:
        sensor = Sensor(metering_ports=settings.metering.ports)
        sensor.limit_to(bundle.schema.names)
        return sensor

    with ExitStack() as stack:
        if evidence:
            evidence.mkdir(mode=0o700, parents=True, exist_ok=True)
            captures = stack.enter_context(readable_twice(captures, evidence))
        reading = stack.enter_context(Reading(captures, new_sensor, capture_filter, workers))
        reports = map(detector.examine, reading.batches())  # unlike a loop, it lets go of each batch at once
        incidents = [incident for news in reports for incident in news if incident.closed]
        incidents.sort(key=lambda incident: incident.first_seen)
        if evidence and incidents:
            from edge_agent.evidence.files import write_evidence

            write_evidence(reading.frames_again("Writing evidence"), incidents, evidence)
    if report:
        from meterwatch.report.page import Replay, write_report

        names, totals = [path.name for path in captures], str(reading.totals)
        write_report(
            Replay(names, totals, reading.warnings, incidents, detector.assets(), detector.relations()),
            report,
        )
    if as_json:
        for incident in incidents:
            print(json.dumps(eve_alert(incident)))
    elif incidents:
        _print_table(incidents)
    reading.summarise()
    print(f"{len(incidents) or 'no'} incident{'' if len(incidents) == 1 else 's'}", file=sys.stderr)


def _print_table(incidents: list[Incident]) -> None:
    """One line each and never wrapped, so that it can be searched."""
    rows = [("START (UTC)", "SECONDS", "SEVERITY", "CLASS", "SOURCE", "TARGET", "CONNECTIONS", "WHAT")]
    rows += [
        (
            f"{datetime.fromtimestamp(incident.first_seen, UTC):%Y-%m-%d %H:%M:%S}",
            f"{incident.last_seen - incident.first_seen:,.0f}",
            incident.severity,
            incident.category,
            incident.src_ip,
            incident.dest_ip,
            f"{incident.connections:,}",
            incident.summary,
        )
        for incident in incidents
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
