"""How a launch and its result are put in words."""

from preflight_tui.state.launches import Launch


def launch_word(launch: Launch) -> str:
    """Its state or, if a recorder saw its end, how it ended."""
    return launch.outcome if launch.outcome in ("succeeded", "failed", "timed out") else launch.state


def launch_detail(launch: Launch) -> str:
    """A few words to follow `launch_word`."""
    if launch.state == "running":
        return f"pid {launch.pid}"
    if launch.outcome in ("lost", "unknown"):
        return "status unknown"
    if launch.recording and launch.outcome == "failed":
        return launch.recording.signal or f"exit {launch.recording.exit_code}"
    return launch.cause or duration(launch)


def duration(launch: Launch) -> str:
    """How long it ran, such as `2h 05m`, or nothing if that is unknown."""
    if not (launch.started and launch.recording and launch.recording.ended):
        return ""
    minutes, seconds = divmod(max(round(launch.recording.ended - launch.started), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
