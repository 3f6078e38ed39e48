"""The console's screen: watch mode's keys, and those that are forwarded to the open project as actions."""

from collections.abc import Callable
from functools import partial

from preflight_tui.console.base import key
from preflight_tui.console.details import difference
from preflight_tui.console.dialogs import ApprovalDialog
from preflight_tui.console.hand_over import editor, hand_over, pasteable
from preflight_tui.console.overview_screen import OverviewScreen
from preflight_tui.console.try_dialog import TryDialog
from preflight_tui.console.watch_screen import WatchScreen
from preflight_tui.live.project import OpenOverview, OpenProject
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.process.command import Command
from preflight_tui.reporting.overview import Summary
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Probe
from preflight_tui.verdict.verdict import Item

_PROBES_RUNNING = "This console's probes are still running. Quitting ends them, with no verdict."


class OperatorScreen(WatchScreen, inherit_bindings=False):
    CAN_ACT = True
    BINDINGS = [
        key("A", "review", "Approve", "Review what changed, then approve it", show=True),
        key("i", "init", "Init", "", show=True),
        key("t", "try", "Try", "", show=True),
        key("F", "fix", "Fix", "Find, by trial, the change that clears the block", show=True),
        key("L", "learn", "Learn", "Turn what a launch was denied into needs and checks", show=True),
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

    project: OpenProject

    def warning_before_quitting(self) -> str | None:
        return _PROBES_RUNNING if self.project.is_busy else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        item, review = self.selected, self.view.review if self.view else None
        match action:
            case "init" | "try":
                return bool(self.view and self.view.errors) and not self.run.manifest_path()
            case "edit" | "edit_settings":
                return bool(item or (self.view and self.run.manifest_path()))
            case "review":
                return bool(review and review.changes)
            case "fix":
                rows = self.view.rows if self.view and not self.view.paused_in else ()
                return bool(review and not review.changes) and any(row.can_be_fixed for row in rows)
            case "learn":
                return bool(self._denied_launch())
            case "cancel":
                return bool(item and item.launch and item.launch.state in ("held", "checking"))
            case "shell":
                return bool(item and review and review.approved and not review.changes and not item.launch)
            case "rerun":
                return bool(item and review and review.allows(item.phase) and not item.launch)
        return super().check_action(action, parameters)

    def action_resume(self) -> None:
        self.follow_the_run()
        with self._showing_errors():
            self.project.resume()

    def action_pause(self) -> None:
        with self._showing_errors():
            self.project.pause()

    def action_rerun(self) -> None:
        if self.selected:
            self.project.rerun(self.selected)

    def action_rerun_all(self) -> None:
        self.follow_the_run()
        self.project.rerun()

    def action_auto(self) -> None:
        self.project.toggle_auto_rerun()
        self.banner.mode = "AUTO" if self.project.is_auto_rerun_on else ""
        self.banner.refresh()

    async def action_review(self) -> None:
        if not (review := self.view and self.view.review):
            return

        def answered(is_approved: bool | None) -> None:
            if is_approved:
                self.follow_the_run()
                with self._showing_errors():
                    self.project.approve(review.disk.definition)

        dialog = ApprovalDialog("Approve these changes?", difference(review.changes), ("y", "approve and check"))
        await self.app.push_screen(dialog, answered)

    async def action_fix(self) -> None:
        """Work on the selected check if it is blocked, and otherwise on all that is. Needs often share a rule."""
        from preflight_tui.console.fix_dialog import FixDialog

        name = self.selected.name if self.selected and self.selected.can_be_fixed and not self.selected.need else None
        with self._showing_errors():
            fixing = self.project.start_fix(name)
            await self.app.push_screen(FixDialog(fixing), partial(self._if_accepted, fixing.accept))

    async def action_learn(self) -> None:
        from preflight_tui.console.learn_dialog import LearnDialog

        with self._showing_errors():
            if launch := self._denied_launch():
                learning = self.project.start_learning(launch.id)
                await self.app.push_screen(LearnDialog(learning), partial(self._if_accepted, learning.accept))

    def _if_accepted(self, accept: Callable[[], None], is_accepted: bool | None) -> None:
        if is_accepted:
            self.follow_the_run()
            with self._showing_errors():
                accept()
            self.project.refresh()

    def _denied_launch(self) -> Launch | None:
        """The selected one, or else the first in the panes."""
        rows = [self.selected, *self.view.rows] if self.selected and self.view else []
        return next((row.launch for row in rows if row.launch and row.launch.denials), None)

    def action_cancel(self) -> None:
        if self.selected and self.selected.launch:
            with self._showing_errors():
                self.project.cancel(self.selected.launch.id)

    def action_init(self) -> None:
        with self._showing_errors():
            self.project.write_starter()

    async def action_try(self) -> None:
        await self.app.push_screen(TryDialog(self.project))

    def action_edit(self) -> None:
        file, line = self.run.manifest_path() or "", None
        if self.selected and (named := [blocker for blocker in self.selected.blockers if blocker.file]):
            file, line = named[0].file or file, named[0].line
        elif self.view and self.view.faulty_file:
            file = self.view.faulty_file
        elif self.selected and self.selected.step:
            file = settings_beside(file)
        self._edit(file, line)

    def action_edit_settings(self) -> None:
        self._edit(settings_beside(self.run.manifest_path() or ""), None)

    def _edit(self, file: str, line: int | None) -> None:
        with self._showing_errors():
            if hand_over(self.app, editor(self.run.root / file, line), self.run.root) == 127:
                self.tell("No editor was found. Set EDITOR, then open the console again.", is_error=True)
        self.project.refresh()

    def action_shell(self) -> None:
        with self._showing_errors():
            if command := self._probe_command(self.selected, shell=True):
                greeting = "This shell has the probe's environment. Exit it to go back to Preflight."
                hand_over(self.app, command.argv, command.folder, command.environment, greeting)
            else:
                self.tell("Select a check to open a shell where it runs.")
        self.project.refresh()

    def command_line(self, probe: Probe | None) -> str | None:
        """A probe of the workspace comes with its sandbox and environment, unless it is from History."""
        item = self.selected
        if item and probe:
            results = tuple(result for result, each in item.probes if each == probe)
            if probe.context == "copy" or not results:
                return super().command_line(probe)
            item = item.but(results=results)
        with self._showing_errors():
            if command := self._probe_command(item, shell=False):
                return pasteable(command)
        return None

    def _probe_command(self, item: Item | None, *, shell: bool) -> Command | None:
        if item and self.view and self.view.review:
            return self.project.probe_command(self.view.review.definition, item, shell=shell)
        return None


class OperatorOverviewScreen(OverviewScreen, inherit_bindings=False):
    CAN_ACT = True
    BINDINGS = [
        *OverviewScreen.BINDINGS[:2],
        key("r", "resume", "Resume", "Check what is not READY, and wake held launches", show=True),
        key("p", "pause", "Pause", "Pause the project; a checkout pauses its worktrees too", show=True),
        *OverviewScreen.BINDINGS[2:],
    ]

    overview: OpenOverview

    def warning_before_quitting(self) -> str | None:
        return _PROBES_RUNNING if self.overview.is_busy else None

    def console_of(self, summary: Summary) -> OperatorScreen:
        return OperatorScreen(self.overview.open(summary))

    def action_resume(self) -> None:
        if self.selected:
            with self._showing_errors():
                self.overview.resume(self.selected)

    def action_pause(self) -> None:
        if self.selected:
            with self._showing_errors():
                self.overview.pause(self.selected)
