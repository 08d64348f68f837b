"""A week of 5,000 meters through `replay`, with one outage: `python -m benchmarks.quiet_week`."""

import json
import subprocess
import sys

import numpy as np

from benchmarks.meter_days import HEADER, METERS, POLLS_PER_DAY, MeterDays

_START = 1_750_000_000
_DEAD, _UNLUCKY, _CHURN_PER_DAY = 0.02, 0.01, 0.002
_OUTAGE_POLLS, _OUTAGE_METERS = range(4 * POLLS_PER_DAY + 40, 4 * POLLS_PER_DAY + 56), 3000


class _Week(MeterDays):
    def _poll(self, at: float) -> bytes:
        """A meter that does not answer gets only the SYN."""
        conversations = np.frombuffer(super()._poll(at), np.uint8).reshape(METERS, -1)
        silent = self._random.random(METERS) < _UNLUCKY
        silent[:: round(1 / _DEAD)] = True
        silent[:_OUTAGE_METERS] |= self._polls in _OUTAGE_POLLS
        syn_size = 16 + int.from_bytes(conversations[0, 8:12].tobytes(), "little")
        return conversations[~silent[:, None] | (np.arange(conversations.shape[1]) < syn_size)].tobytes()


def main() -> None:
    command = [sys.executable, "-m", "meterwatch", "replay", "--json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as replay:
        assert replay.stdin
        week = _Week(_START, _CHURN_PER_DAY)
        replay.stdin.write(HEADER)
        for _ in range(7):
            replay.stdin.writelines(week.next_day())
        alerts = [json.loads(line) for line in replay.communicate()[0].splitlines()]
    for alert in alerts:
        print(alert["timestamp"], alert["alert"]["category"], alert["alert"]["signature"])
    kinds = [alert["alert"]["context"]["kind"] for alert in alerts]
    if replay.returncode or "silent-meters" not in kinds or len(kinds) > 2:
        sys.exit("expected one notice of silent meters, and at most one false incident")


if __name__ == "__main__":
    main()
