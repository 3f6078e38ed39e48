"""Kill Preflight with SIGKILL at seeded moments: `.venv/bin/python scripts/kill_trials.py [COUNT]`."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.kill_trials import RecordedTrials, RehearsedTrials, Trials
from tests.support.network import enter_private_network

LONGEST_SECONDS = 2


def run(name: str, kind: type[Trials], count: int) -> float:
    """Returns how long the longest-lived process lingered."""
    done = []
    with tempfile.TemporaryDirectory() as folder:
        trials = kind(Path(folder).resolve())
        for seed in range(count):
            print(f"{name}, seed {seed}:", end=" ", flush=True)
            done.append(trials.run(seed))
            print(done[-1])
    longest = max(trial.seconds for trial in done)
    print(f"{len(done)} trials; status after the kill: {dict(Counter(trial.status for trial in done))}")
    print(f"{sum(trial.left_a_copy for trial in done)} left a copy for the next check to remove")
    print(f"{sum(bool(trial.processes) for trial in done)} left processes, all gone within {longest:.2f}s")
    return longest


def main() -> int:
    enter_private_network()
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    kinds = {"runner": Trials, "recorded launch": RecordedTrials, "rehearsed Codex": RehearsedTrials}
    return int(max(run(name, kind, count) for name, kind in kinds.items()) > LONGEST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
