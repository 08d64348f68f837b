"""Times the default `meterwatch simulate` against Flower's simulation of the same model and rounds.

Flower pins many libraries, so it gets an environment of its own:

    python -m venv FLOWER
    FLOWER/bin/pip install 'flwr[simulation]' torch==2.13.0 onnx onnxruntime safetensors pandas numba
    python -m benchmarks.flower FLOWER/bin/python --data DIR
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from federation.simulation.scenario import make_scenario

# No telemetry, and Ray listens on loopback only.
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Ray's services take no credentials, so they get a network of their own, with nothing but loopback in it.
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def timed(title: str, command: list[str], environment: dict[str, str], ours: float | None = None) -> float:
    start = time.perf_counter()
    finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if finished.returncode:
        sys.exit(f"{title} failed:\n{finished.stderr[-3000:]}")
    accuracy = json.loads(finished.stdout.splitlines()[-1])["accuracy"]
    ratio = f"  ours takes {ours / seconds:.2f} of that" if ours else ""
    print(f"{title:34} {seconds:6.1f} s  accuracy {accuracy:.2%}{ratio}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("flower_python")
    parser.add_argument("--data", default="../shared")
    parser.add_argument("--rounds", default=str(make_scenario().rounds))
    options = parser.parse_args()
    data = str(Path(options.data).resolve())
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks cloud metadata services where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = QUIET | {"HOME": home, "PYTHONPATH": str(Path(__file__).parents[1])}
        flower = [*ISOLATED, options.flower_python, "-m", "benchmarks.flower_app"]
        subprocess.run([*flower, "aggregators"], env=os.environ | environment, check=True)
        ours = timed(
            "meterwatch simulate",
            [
                sys.executable,
                "-m",
                "meterwatch",
                "simulate",
                "--data",
                data,
                "--rounds",
                options.rounds,
                "--json",
            ],
            {},
        )
        timed("Flower, usual PyTorch loop", [*flower, "usual", data, options.rounds], environment, ours)
        timed("Flower, calling our trainer", [*flower, "ours", data, options.rounds], environment, ours)


if __name__ == "__main__":
    main()
