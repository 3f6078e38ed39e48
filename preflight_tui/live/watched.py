"""A project that can be followed but not acted on, which is all that watch mode gets."""

from collections.abc import Callable

from preflight_tui.live.feed import Feed
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.view import RunView


class WatchedProject:
    """Keeps a project's view up to date. It writes nothing and runs no check."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.view: RunView | None = None
        """The latest view, or None until the project has first been read."""
        self._feed = Feed(run, self._receive)
        self._on_view: Callable[[RunView], object] = lambda view: None

    def follow(self, on_view: Callable[[RunView], object]) -> None:
        """Start reading the project in a thread, which calls `on_view` with each new view. Call this once."""
        self._on_view = on_view
        self._feed.start()

    def stop_following(self) -> None:
        """Once this returns, no more views are delivered."""
        self._feed.close()

    def refresh(self) -> None:
        """Read the project again soon, without waiting for a file event."""
        self._feed.refresh()

    def close(self) -> None:
        self.stop_following()

    def _receive(self, view: RunView, source_digest: str) -> None:
        self.view = view
        self._on_view(view)
