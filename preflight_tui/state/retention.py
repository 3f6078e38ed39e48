"""What is kept, and removing the rest. The caller holds the attempt lock."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.state.caches import HASHES, VALIDATED
from preflight_tui.state.journal import RunState, attempt_folder, attempt_numbers
from preflight_tui.state.launches import Launch, current_launches, damaged_records, log_name, read_launches
from preflight_tui.state.receipts import FINGERPRINTS
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store

KEPT = 50
_LAUNCH_LOG_BYTES = 1 << 30
"""The room for the logs of launches that have ended. The newest are kept."""


def cited_attempts(state: RunState) -> set[int]:
    """The attempts that hold the state's phase receipts and the logs of its results."""
    cited = {progress.attempt for progress in state.phases.values()}
    for result in state.results.values():
        cited.update(number for number in (result.attempt, result.reused_from) if number)
    return cited


def prune(store: Store, state: RunState, launches: Sequence[Launch], repeats: frozenset[int]) -> None:
    """Keep the newest attempts and those that a current result or a running launch cites, with their receipts.

    `repeats` don't count among the newest.
    """
    _remove((store.folder / "attempts").glob(".*.draft"))
    numbers = attempt_numbers(store)
    newest = [number for number in numbers if number not in repeats][-KEPT:]
    old = set(numbers) - set(newest) - cited_attempts(state)
    for launch in launches:
        if launch.state == "running":
            if launch.attempts is None:
                return  # 0.2.0 stored this launch, and its hand-off may cite any of them
            old -= set(launch.attempts)
    if not old:
        return
    needed = {name for result in state.results.values() for name in result.bindings.values()}
    for name in store.names("receipts"):
        receipt = store.read_if_intact(f"receipts/{name}", Result)
        if receipt and receipt.attempt not in old:
            needed.update(receipt.bindings.values())
        else:
            (store.folder / "receipts" / name).unlink()
    _remove(store.folder / attempt_folder(number) for number in old)
    _remove(store.folder / FINGERPRINTS / name for name in store.names(FINGERPRINTS) if name not in needed)


def prune_launches(store: Store, handoffs: Path) -> None:
    """Keep the newest that ran, and apart from those the newest refusals. A failure that still stands is kept too."""
    if len(store.names("launches")) <= KEPT:
        return
    launches = read_launches(store)
    failures = _current_failures(launches)
    for state in ("ended", "refused"):
        over = [launch.id for launch in launches if launch.state == state]
        _remove_launches(store, handoffs, set(over[:-KEPT]) - failures)


def prune_launch_logs(store: Store, room: int = _LAUNCH_LOG_BYTES) -> None:
    """The log of a failure that still stands is the last to go."""
    sizes = {}
    for path in (store.folder / "launches").glob("*.log"):
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    if sum(sizes.values()) > room:
        launches = read_launches(store)
        failures = _current_failures(launches)
        newest_first = [launch.id for launch in reversed(launches) if not launch.is_live]
        for launch_id in sorted(newest_first, key=lambda each: each not in failures):
            path = store.folder / log_name(launch_id)
            room -= sizes.get(path, 0)
            if room < 0:
                path.unlink(missing_ok=True)


def _current_failures(launches: Sequence[Launch]) -> set[str]:
    return {launch.id for launch in current_launches(launches) if launch.needs_attention}


def _remove_launches(store: Store, handoffs: Path | None, ids: Iterable[str]) -> None:
    """Hand-offs and logs go with the records of their launches."""
    for launch_id in ids:
        names = [name for name in store.names("launches") if name.startswith(f"{launch_id}.")]
        _remove(store.folder / "launches" / name for name in names)
        if handoffs:
            _remove([handoffs / f"{launch_id}.json"])


def clear(store: Store, handoffs: Path | None) -> None:
    """All but the approval, the pause, and what live launches use."""
    launches = read_launches(store)
    over = [launch.id for launch in launches if not launch.is_live]
    _remove_launches(store, handoffs, [*over, *damaged_records(store, launches)])
    is_needed = any(launch.is_live for launch in read_launches(store))
    _remove(store.folder / name for name in ("receipts", HASHES, VALIDATED))
    if is_needed:  # a hand-off cites its phase receipt, and a held launch shows its results
        _remove((store.folder / "attempts").glob("*/*.log"))
    else:
        _remove(store.folder / name for name in ("attempts", FINGERPRINTS))


def _remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
