"""The board with the keys that act."""

from collections.abc import Iterator
from contextlib import contextmanager

from preflight_tui.common.errors import BlockedError, UnusableError, problems_of
from preflight_tui.console.actions import Actions
from preflight_tui.console.auto import AutoRerun
from preflight_tui.console.by_hand import editor, hand_over, pasteable
from preflight_tui.console.details import difference
from preflight_tui.console.dialogs import ApprovalDialog
from preflight_tui.console.watch_screen import WatchScreen, key
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.observe.run import Run
from preflight_tui.observe.scope import Scope
from preflight_tui.observe.view import RunView
from preflight_tui.process.command import Command


class OperatorScreen(WatchScreen, inherit_bindings=False):
    CAN_ACT = True
    BINDINGS = [
        key("A", "review", "Approve", "Review what changed, then approve it", show=True),
        key("i", "init", "Init", "", show=True),
        key("r", "resume", "Resume", "Resume: check what is not READY, and wake held launches", show=True),
        key("R", "rerun", "Re-run", "Re-run the selected check, reusing nothing", show=True),
        key("ctrl+r", "rerun_all", "Re-run all", "Re-run everything, reusing nothing", display="ctrl+r"),
        key("p", "pause", "Pause", "Pause: end the probes and admit nothing", show=True),
        key("a", "auto", "Auto re-run", "Re-run when files change, or stop doing so"),
        key("x", "cancel", "Cancel", "Cancel the selected held launch", show=True),
        key("e", "edit", "Edit", "Edit the file that the failure names, else the manifest", show=True),
        key("E", "edit_settings", "Edit settings", "Edit the settings"),
        key("s", "shell", "Shell", "Open a shell where and as the probe runs", show=True),
        *WatchScreen.BINDINGS,
    ]

    def __init__(self, run: Run, actions: Actions) -> None:
        super().__init__(run)
        self.actions, self._auto = actions, AutoRerun()
        self._source = ""
        actions.on_note = lambda message, is_error: self.tell(message, is_error=is_error)

    def show(self, view: RunView, source: str) -> None:
        is_opening, was_unusable = not self.view, bool(self.view and self.view.errors)
        self._source = source
        super().show(view, source)
        if not view.review or view.paused_in or any(launch.is_live for launch in view.launches):
            is_opening = was_unusable = False
        if is_opening or (was_unusable and view.review and not view.review.blockers) or self._auto.wants(view, source):
            with self._acting():
                self.actions.check(Scope(), may_approve_first_use=is_opening)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        item, review = self.selected, self.view.review if self.view else None
        match action:
            case "init":
                return bool(self.view and self.view.errors) and not self.run.manifest_path()
            case "edit" | "edit_settings":
                return bool(item or (self.view and self.run.manifest_path()))
            case "review":
                return bool(review and review.changes)
            case "cancel":
                return bool(item and item.launch and item.launch.state in ("held", "checking"))
            case "shell":
                return bool(item and review and review.approved and not review.changes and not item.launch)
            case "rerun":
                return bool(item and review and review.allows(item.phase) and not item.launch)
        return super().check_action(action, parameters)

    @contextmanager
    def _acting(self) -> Iterator[None]:
        try:
            yield
        except (UnusableError, OSError) as error:
            self.tell(problems_of(error)[0], is_error=True)
        except BlockedError as error:
            self.tell(f"{error.blocker.reason}. {error.blocker.recovery}", is_error=True)
        self.feed.look_again()

    def action_resume(self) -> None:
        self.follow_the_run()
        with self._acting():
            self.actions.resume()

    def action_pause(self) -> None:
        with self._acting():
            self.actions.pause()

    def action_rerun(self) -> None:
        if item := self.selected:
            self._rerun(Scope((item.phase,), (item.name,) if item.check else ()))

    def action_rerun_all(self) -> None:
        self.follow_the_run()
        self._rerun(Scope())

    def _rerun(self, scope: Scope) -> None:
        if self.view and self.view.paused_in:
            self.tell("The run is paused. Press r to resume.")
            return
        with self._acting():
            self.actions.check(scope, force=True)

    def action_auto(self) -> None:
        self._auto.toggle()
        self.banner.mode = "AUTO" * self._auto.is_on
        if self.view:
            self.show(self.view, self._source)

    def action_review(self) -> None:
        if not (review := self.view and self.view.review):
            return

        def answered(is_approved: bool | None) -> None:
            if is_approved:
                self.follow_the_run()
                with self._acting():
                    self.actions.approve(review.disk.definition)

        dialog = ApprovalDialog("Approve these changes?", difference(review.changes), ("y", "approve and check"))
        self.app.push_screen(dialog, answered)

    def action_cancel(self) -> None:
        if self.selected and self.selected.launch:
            with self._acting():
                self.actions.cancel(self.selected.launch.id)

    def action_init(self) -> None:
        with self._acting():
            self.actions.init()

    def action_edit(self) -> None:
        file, line = self.run.manifest_path() or "", None
        if self.selected and (named := [blocker for blocker in self.selected.blockers if blocker.file]):
            file, line = named[0].file or file, named[0].line
        elif self.view and self.view.errors and self.view.errors[0].startswith(settings_beside(file)):
            file = settings_beside(file)
        self._edit(file, line)

    def action_edit_settings(self) -> None:
        self._edit(settings_beside(self.run.manifest_path() or ""), None)

    def _edit(self, file: str, line: int | None) -> None:
        with self._acting():
            if hand_over(self.app, editor(self.run.root / file, line), self.run.root) == 127:
                self.tell("No editor was found. Set EDITOR, then open the console again.", is_error=True)

    def action_shell(self) -> None:
        with self._acting():
            if command := self._by_hand(shell=True):
                greeting = "This shell has the probe's environment. Exit it to go back to Preflight."
                hand_over(self.app, command.argv, command.folder, command.environment, greeting)
            else:
                self.tell("Select a check to open a shell where it runs.")

    def command_line(self) -> str | None:
        with self._acting():
            if command := self._by_hand(shell=False):
                return pasteable(command)
        return None

    def _by_hand(self, *, shell: bool) -> Command | None:
        item, review = self.selected, self.view.review if self.view else None
        if not item or not item.check or not review:
            return None
        telling = item.telling_probe
        workers = sorted(item.workers, key=lambda worker: not telling or worker.id != telling[0].worker)
        return self.actions.by_hand(review.definition, item.check, next(iter(workers), None), shell=shell)
