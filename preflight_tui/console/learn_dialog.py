"""The dialog of `L`: what a launch was denied, a confirmation for each check that is picked, and the change."""

from collections.abc import Iterator

from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.text import shown
from preflight_tui.console.details import difference
from preflight_tui.console.dialogs import CURSOR, ChoosingDialog, page_width
from preflight_tui.console.styling import MUTED, hanging, keys, text
from preflight_tui.learning.wording import check_question, explanation, headline, shown_name, warnings
from preflight_tui.live.learning import Learning
from preflight_tui.reporting.wording import WARNING_SYMBOL

_INDENT = Content(" " * 5)


class LearnDialog(ChoosingDialog):
    """Its result is whether the operator accepted the change. Each step has its own key, so none is passed unseen."""

    BINDINGS = [
        Binding("escape,q", "dismiss(False)", show=False),
        Binding("space", "pick", show=False),
        Binding("enter", "go_on", show=False),
        Binding("c", "confirm", show=False),
        Binding("y", "accept", show=False),
    ]

    def __init__(self, learning: Learning) -> None:
        super().__init__()
        self.learning, self._lessons = learning, learning.offer.lessons
        self._offered = [index for index, lesson in enumerate(self._lessons) if lesson.target]
        self._picked: set[int] = set()
        self._unconfirmed: int | None = None
        """The check that the operator is being asked about."""
        self._change: Content | None = None

    def action_move(self, step: int) -> None:
        if not self._change and 0 <= self._cursor + step < len(self._offered):
            self._cursor, self._unconfirmed = self._cursor + step, None
            self._draw()
        else:
            self._page.scroll_relative(y=step, animate=False)

    def action_pick(self) -> None:
        if self._change or not self._offered:
            return
        index = self._offered[self._cursor]
        if self._lessons[index].target == "check" and index not in self._picked:
            self._unconfirmed = None if self._unconfirmed == index else index
        else:
            self._picked ^= {index}
        self._draw()

    def action_confirm(self) -> None:
        if self._unconfirmed is not None:
            self._picked.add(self._unconfirmed)
            self._unconfirmed = None
            self._draw()

    def action_go_on(self) -> None:
        if self._change or not self._picked or self._unconfirmed is not None:
            return
        picked = [self._lessons[index] for index in sorted(self._picked)]
        try:
            changes = self.learning.changes_for(picked)
        except (UnusableError, OSError) as error:
            self.notify(problems_of(error)[0], severity="error", markup=False)
            return
        notices = [_warning(f"{shown(lesson.name)}: {each}") for lesson in picked for each in warnings(lesson)]
        self._change = Content("\n").join([*notices, difference(changes)])
        self._draw()
        self._page.scroll_home(animate=False)

    def action_accept(self) -> None:
        if self._change:
            self.dismiss(True)

    def _draw(self) -> None:
        title = "The change" if self._change else "What it was denied"
        self._page.border_title = text(f"Learn · {title}", "bold")
        self._page.border_subtitle = keys(*self._keys(), ("esc", "go back"))
        if self._change:
            self._body.update(self._change)
            return
        offer, width = self.learning.offer, page_width(self.app)
        lines = [row for each in (text(offer.title, MUTED), *map(_warning, offer.notes)) for row in each.wrap(width)]
        for index in range(len(self._lessons)):
            own = list(self._lesson_lines(index, width))
            if own[0].plain.startswith(CURSOR):
                place = Region(0, len(lines) + 1, 1, len(own))
                self.call_after_refresh(self._page.scroll_to_region, place, animate=False)
            lines += [Content(), *own]
        self._body.update(Content("\n").join(lines))

    def _keys(self) -> Iterator[tuple[str, str]]:
        if self._change:
            yield "y", "write, approve and check"
        elif self._unconfirmed is not None:
            yield "c", "confirm"
        elif self._offered:
            yield "space", "pick"
            if self._picked:
                yield "enter", "see the change"

    def _lesson_lines(self, index: int, width: int) -> Iterator[Content]:
        lesson, role = self._lessons[index], self.learning.offer.teacher.role
        cursor = CURSOR if self._offered[self._cursor : self._cursor + 1] == [index] else " "
        box = ("[x]" if index in self._picked else "[ ]") if lesson.target else " - "
        name = text(shown_name(lesson), "bold" if lesson.target else f"bold {MUTED}")
        yield from hanging(
            text(f"{cursor}{box} ", "bold $text-accent"), name + text(f"  {headline(lesson)}", MUTED), width
        )
        paragraphs = [text(line, "" if lesson.target else MUTED) for line in explanation(lesson, role)]
        paragraphs += map(_warning, warnings(lesson))
        if index == self._unconfirmed:
            paragraphs.append(text(f"{check_question(lesson)} Press c to confirm that.", "bold reverse $text-warning"))
        for paragraph in paragraphs:
            yield from hanging(_INDENT, paragraph, width)


def _warning(sentence: str) -> Content:
    return text(f"{WARNING_SYMBOL} {sentence}", "$text-warning")
