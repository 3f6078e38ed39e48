"""How a launch and its result are put in words."""

import time

from preflight_tui.common.text import counted, listed, shown
from preflight_tui.state.launches import Launch


def launch_word(launch: Launch) -> str:
    """Its state or, if a recorder saw its end, how it ended. An agent that was denied has not simply succeeded."""
    if launch.outcome == "succeeded" and launch.denials:
        return "denied"
    return launch.outcome if launch.outcome in ("succeeded", "failed", "timed out") else launch.state


def launch_remark(launch: Launch) -> str:
    """What `launch_word` leaves out, if anything, such as its exit status."""
    if launch.state == "running":
        return f"{launch.denials} denied" if launch.denials else f"pid {launch.pid}"
    if launch.outcome == "succeeded" and launch.denials:
        return counted(launch.denials, "call")
    if launch.outcome == "succeeded" and launch.debrief_notes:
        return "denials unknown"
    if launch.outcome in ("lost", "unknown"):
        return "status unknown"
    if launch.recording and launch.outcome == "failed":
        return launch.recording.signal or f"exit {launch.recording.exit_code}"
    return launch.cause or ""


def denial_summary(launch: Launch) -> str:
    """Such as `exited 0 · 4 denied · nothing changed`. It is empty for a launch with no denial."""
    if not launch.recording or not launch.denials:
        return ""
    count = launch.recording.changed_count
    changed = "" if count is None else f"{counted(count, 'file') if count else 'nothing'} changed"
    return " · ".join(filter(None, [_ending(launch), f"{launch.denials} denied", changed]))


def _ending(launch: Launch) -> str:
    recording = launch.recording
    if launch.is_live:
        return "is running"
    if not recording or recording.exit_code is None:
        return "has ended"
    if recording.ended_for_denials:
        return "was ended by --max-denials"
    if recording.timed_out:
        return "timed out"
    return f"was killed by {recording.signal}" if recording.signal else f"exited {recording.exit_code}"


def duration(launch: Launch) -> str:
    """How long it ran, such as `2h 05m`, or nothing if that is unknown."""
    if not (launch.started and launch.recording and launch.recording.ended):
        return ""
    minutes, seconds = divmod(max(round(launch.recording.ended - launch.started), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def result_sentence(launch: Launch) -> str:
    return f"It {how_it_ended(launch)}."


def how_it_ended(launch: Launch) -> str:
    """For a launch that has ended, the words that follow its name in a sentence."""
    recording = launch.recording
    if not recording:
        return "has ended with an unknown status, as it was not recorded"
    if launch.outcome == "lost":
        return "has ended with an unknown status: Preflight was killed, or could not store the result"
    return f"{_ending(launch)} after {duration(launch)}{', and was ended' if recording.timed_out else ''}"


def changes_sentence(launch: Launch) -> str:
    """What the agent changed, or nothing if that is unknown."""
    if not launch.recording or (files := launch.recording.changed_files) is None:
        return ""
    count = launch.recording.changed_count
    changed = f"It changed {counted(count, 'file')}: {listed(files, total=count)}." if count else "It changed no file."
    return f"{changed} HEAD moved: {moved}." if (moved := head_move(launch)) else changed


def head_move(launch: Launch) -> str:
    recording = launch.recording
    if not recording or not recording.head_after or recording.head_after == recording.head_before:
        return ""
    return f"{(recording.head_before or 'none')[:7]} → {recording.head_after[:7]}"


def damage_sentences(launch_id: str) -> tuple[str, str]:
    """What is wrong with a launch whose record can't be read, and what to do."""
    return (
        f"The record of launch {shown(launch_id)} is damaged, so its result is unknown.",
        f"`preflight logs {shown(launch_id)}` prints any output that was kept, and `preflight clean` removes it.",
    )


def own_edits_sentence(launch: Launch) -> str:
    """For a phase that this launch made STALE."""
    did = "is editing" if launch.state == "running" else "edited"
    return f"STALE only because its own agent, {launch.worker.role}, {did} files. The next launch checks again."


def clock_time(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def roughly(seconds: float) -> str:
    """A length of time in its largest unit, such as `3h`."""
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return "<1m"
