"""`meterwatch experiments`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from meterwatch.commands import learning_options as shared
from research.experiments import Outcome, Scale, all_experiments


def experiments(
    data: Annotated[
        Path,
        Option(help="A folder that holds nsl-kdd/ and unsw-nb15/.", show_default=shared.DEFAULT_DATA_HELP),
    ] = shared.DEFAULT_DATA,
    output: Annotated[Path, Option("--output", "-o", help="The folder for results and report.")] = Path(
        "results"
    ),
    scale: Annotated[
        Scale,
        Option(help="hour: for two cores. full: the papers' settings, for days. smoke: one round of each."),
    ] = "hour",
    report_only: Annotated[
        bool, Option("--report-only", help="Run nothing: report on what is finished.")
    ] = False,
    workers: shared.Workers = shared.CORES,
) -> None:
    """Rerun both papers' experiments and ours, and write a report. Run it again to resume."""
    from meterwatch.progress import progress
    from models.datasets.splits import load_parts
    from research.report import write_report
    from research.runner import result_path, stored_result

    plan = [(experiment, experiment.scenarios(scale)) for experiment in all_experiments()]
    for choice in {scenarios[0].dataset: scenarios[0] for _, scenarios in plan}.values():
        load_parts(data, choice)  # a missing data set is reported now, not an hour in
    outcomes = []
    with progress("Experiments", sum(len(scenarios) for _, scenarios in plan), "run") as task:
        for experiment, scenarios in plan:
            outcomes.append(outcome := Outcome(experiment, []))
            for scenario in scenarios:
                if not report_only or result_path(scenario, data, output / "runs").exists():
                    outcome.results.append(stored_result(scenario, data, output / "runs", workers))
                task.report(f"{experiment.group}: {experiment.label}")
    print(write_report(outcomes, scale, output))
