"""What a project's screen and the overview have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual import events, on
from textual.binding import Binding
from textual.screen import Screen

from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.text import plain
from preflight_tui.console.banner import SizeNotice
from preflight_tui.console.key_bar import KeyBar


class BaseScreen(Screen[None]):
    """A screen with keys of its own, unlike a dialog. The help and the command palette list them."""

    CAN_ACT = False

    def __init__(self) -> None:
        super().__init__()
        self.key_bar, self.size_notice = KeyBar(), SizeNotice()

    @on(events.Resize)
    def _show_size_notice(self, event: events.Resize) -> None:
        self.size_notice.show(event.size)

    def warning_before_quitting(self) -> str | None:
        """What the operator would lose by quitting now, if anything."""
        return None

    def tell(self, message: str, *, is_error: bool = False) -> None:
        self.notify(plain(message), severity="error" if is_error else "information", markup=False)

    @contextmanager
    def _showing_errors(self) -> Iterator[None]:
        try:
            yield
        except (UnusableError, OSError) as error:
            self.tell(problems_of(error)[0], is_error=True)
        except BlockedError as error:
            self.tell(str(error.blocker), is_error=True)

    def _offer_keys(self) -> None:
        shown = (binding for binding in self.BINDINGS if isinstance(binding, Binding) and binding.show)
        self.key_bar.offered = tuple(binding for binding in shown if self.check_action(binding.action, ()))
