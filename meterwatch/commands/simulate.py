"""`meterwatch simulate`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from feature_extractor.errors import InputError
from federation.learning.settings import Aggregation
from federation.simulation.scenario import Attack, Mode, Preset, make_scenario
from meterwatch.commands import learning_options as shared

if TYPE_CHECKING:
    from federation.simulation.run import Result

_FOR_CAPTURES = ("captures", "rounds", "seed", "workers", "output", "as_json")


def simulate(
    context: Context,
    captures: Annotated[
        Path | None,
        Option(metavar="DIR", help="Train the model of normal, with each folder of DIR as one site."),
    ] = None,
    dataset: shared.Dataset = None,
    data: shared.Data = shared.DEFAULT_DATA,
    split: shared.Split = None,
    classes: shared.Classes = None,
    ttl: shared.Ttl = None,
    validation: shared.Validation = None,
    seed: shared.Seed = None,
    preset: Annotated[
        Preset, Option(help="Ours for the model, or a paper's. Other options override it.")
    ] = "tuned",
    mode: Annotated[
        Mode | None, Option(help="Pool the rows, or train each client alone, to compare.")
    ] = None,
    model: shared.Model = None,
    encoding: shared.InputEncoding = None,
    widths: shared.Widths = None,
    dropout: shared.Dropout = None,
    heads: shared.Heads = None,
    tokens: shared.Tokens = None,
    clients: Annotated[int | None, Option(help="Number of clients. Default: 12.")] = None,
    fraction: Annotated[float | None, Option(help="Share of the clients in each round.")] = None,
    uneven: Annotated[bool | None, Option(help="Give the clients different numbers of rows.")] = None,
    skew: Annotated[float | None, Option(help="Label skew: a Dirichlet concentration such as 0.3.")] = None,
    correct_skew: Annotated[
        bool | None, Option(help="With --skew, clients learn the fleet's class counts (default), or not.")
    ] = None,
    rounds: Annotated[int | None, Option(help="Number of rounds.")] = None,
    epochs: Annotated[int | None, Option(help="Local epochs per round.")] = None,
    batch_size: shared.BatchSize = None,
    learning_rate: shared.LearningRate = None,
    weight_decay: shared.WeightDecay = None,
    balance: shared.Balancing = None,
    proximal: Annotated[float | None, Option(help="FedProx's mu.")] = None,
    inexactness: Annotated[float | None, Option(help="FedProx's gamma: ends local training early.")] = None,
    momentum: Annotated[float | None, Option(help="Server momentum; 0 for none.")] = None,
    aggregation: Annotated[
        Aggregation | None, Option(help="How updates are combined. Default: robust.")
    ] = None,
    quantize: Annotated[bool | None, Option(help="Send int8 updates (default), or float32.")] = None,
    dp_noise: Annotated[float | None, Option(help="Differential privacy: the noise multiplier.")] = None,
    dp_clip: Annotated[float | None, Option(help="Differential privacy: the largest update norm.")] = None,
    dp_epsilon: Annotated[
        float | None, Option(help="Differential privacy for each record, at this epsilon.")
    ] = None,
    second_model: Annotated[
        bool | None, Option(help="Also flag rows unlike normal traffic. Default: with --split official.")
    ] = None,
    attackers: Annotated[int | None, Option(help="Number of hostile clients. Default: 0.")] = None,
    attack: Annotated[Attack | None, Option(help="What they do. Default: sign-flip.")] = None,
    workers: shared.Workers = shared.CORES,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the final bundle here.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Run a federation on this machine, with the services' own round and training code."""
    if captures:
        from meterwatch.site_simulation import simulate_sites

        _refuse_data_set_options(context)
        simulate_sites(captures, rounds, workers, output, as_json)
        return
    scenario = make_scenario(
        preset, dataset=dataset, split=split, classes=classes, ttl=ttl, validation=validation, seed=seed,
        mode=mode, model=model, encoding=encoding, widths=shared.split_widths(widths), dropout=dropout,
        heads=heads, tokens=tokens, clients=clients, fraction=fraction, uneven=uneven, skew=skew,
        rounds=rounds, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate,
        weight_decay=weight_decay, balance=balance, proximal=proximal, inexactness=inexactness,
        momentum=momentum, aggregation=aggregation, quantize=quantize, dp_noise=dp_noise, dp_clip=dp_clip,
        correct_skew=correct_skew, attackers=attackers, attack=attack, dp_epsilon=dp_epsilon,
        second_model=second_model,
    )  # fmt: skip
    from meterwatch.learning_output import print_scores
    from meterwatch.output_files import require_writable
    from meterwatch.progress import progress
    from models.datasets.splits import load_split, unseen_rows

    if output:
        require_writable(output)
    unit, steps = ("client", scenario.clients) if scenario.mode == "local" else ("round", scenario.rounds)
    with progress("Preparing"):
        train, test = load_split(data, scenario.data_choice())
        unseen = unseen_rows(data, scenario)
        from federation.simulation import run

        with progress("Training", steps, unit) as task:
            result = run.simulate(
                scenario,
                train,
                test,
                workers,
                lambda step: task.report(f"accuracy {step.accuracy:.2%}"),
                unseen,
            )
    if output:
        result.bundle.save(output)
    if as_json:
        print(json.dumps(result.to_json()))
    else:
        print_scores(result.scores)
        print("\n".join(_remarks(result)))


def _refuse_data_set_options(context: Context) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name not in _FOR_CAPTURES and source and source.name == "COMMANDLINE":
            raise InputError(f"{option.opts[0]} applies to a data set, not to --captures")


def _remarks(result: "Result") -> list[str]:
    upload = f", {result.upload_bytes:,} bytes uploaded per client per round" if result.upload_bytes else ""
    remarks = [f"{result.to_json()['parameters']:,} parameters{upload}"]
    remarks += [f"{client} was left out of {rounds} rounds" for client, rounds in result.left_out.items()]
    for name, share in result.attack_or_normal.items():
        remarks += [] if share is None else [f"{name.replace('_', ' ')}: {share:.2%}"]
    if result.backdoor_success is not None:
        remarks.append(f"marked attack rows passed as normal: {result.backdoor_success:.2%}")
    if result.epsilon is not None:
        remarks.append(f"privacy spent: epsilon {result.epsilon:,.2f}")
    return remarks
