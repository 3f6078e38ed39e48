"""Debriefing a recorded launch: finding its agent's transcript, following that, and listing its calls.

A launch is tied to its transcript by a session's id or tag. One that has neither goes by the time and the prompt, and
gets no debrief if that leaves any doubt.
"""

import os
import shlex
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from preflight_tui.advice.failure import key_line
from preflight_tui.agents.base import load_agent
from preflight_tui.agents.debrief import Call, Debrief, Ending, Tally
from preflight_tui.agents.transcripts import Transcript, Transcripts
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.record import Record
from preflight_tui.common.text import counted
from preflight_tui.launching.admit import Admission
from preflight_tui.launching.command import HANDOFF_VARIABLE
from preflight_tui.manifest.settings import Settings
from preflight_tui.process.redaction import Redactor, long_ones
from preflight_tui.reporting.debrief import call_line
from preflight_tui.state.launches import Launch, alongside, calls_name, read_launches
from preflight_tui.toolchains.base import load_toolchains
from preflight_tui.verdict.run import find_state_dir

_GO_ON = "Go on with the task."
_MOST_WAITING_LINES = 100_000
_SEARCH_SHARE = 0.05
"""The share of the time that may go on looking for the transcript among all of the agent's."""


class Finding(Record):
    debrief: Debrief | None
    notes: tuple[str, ...] = ()
    """Why there is none, or what it may lack."""


class Following:
    """One transcript, as far as it has been read, and the lines for its calls."""

    def __init__(
        self, transcripts: Transcripts, transcript: Transcript, since: float, secrets: Collection[str]
    ) -> None:
        self.transcript, self.tally = transcript, Tally(secrets, self._ended)
        self.reader = transcripts.reader(transcript, since, self.tally)
        self._lines: deque[str] = deque(maxlen=_MOST_WAITING_LINES)
        self._listed: set[str] = set()
        """The ids of the open calls that have a line."""

    def write_lines(self, path: Path) -> None:
        """A call that is still open gets a line now, and another when it ends."""
        calls = self.tally.open_calls
        self._lines += (call_line(call, None) for call_id, call in calls.items() if call_id not in self._listed)
        self._listed = set(calls)
        if self._lines:
            with open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                while self._lines:
                    print(self._lines.popleft(), file=file)

    def gaps(self) -> Iterator[str]:
        """Once the agent has ended, what its transcript lacks."""
        yield from self.tally.gaps
        if self.reader.is_mid_row:
            yield "is cut short"
        if self.tally.open_calls:
            yield f"has no result for {counted(len(self.tally.open_calls), 'call')}"

    def _ended(self, call: Call, ending: Ending) -> None:
        self._lines.append(call_line(call, ending))


class Debriefer:
    """Make it just before the launch starts, and start that with `argv`. Only one thread at a time may use it."""

    def __init__(self, admission: Admission) -> None:
        command, self._admission = admission.command, admission
        self._run, self._record = admission.verdict.evidence.run, admission.record
        self._agent = agent = load_agent(command.provider)
        assert agent.transcripts and self._record.stored
        self._worker = self._record.stored.worker
        self._transcripts = transcripts = agent.transcripts(command.folder, command.agent_environment)
        self._secrets = command.secrets | long_ones(admission.notifier.secrets())
        self._since, self._next_search = time.time(), 0.0
        self._has_terminal = os.isatty(0)
        self._followed: dict[Path, Following] = {}
        self._rivals: list[Launch] = []

        arguments = list(unwrap(command.argv).arguments)
        lead = command.argv[: len(command.argv) - len(arguments)]
        release = tuple(int(part) for part in takewhile(str.isdecimal, command.direct_release.split(".")))
        if release >= transcripts.oldest_with_tag:
            arguments = transcripts.tagged(agent.read_arguments(arguments), arguments, command.launch_id)
        self.argv = [*lead, *arguments]
        parsed = agent.read_arguments([] if self._worker.is_script else arguments)
        self.session = transcripts.name_in(parsed)
        """The id or the tag of the session, if the arguments tell it."""
        self.stores_nothing = transcripts.forgetting_flag in parsed.values

    def look(self) -> Following | None:
        """Read what is new, while the agent runs. Returns the launch's own transcript, if that is known."""
        if not (self.session and self._followed) and time.monotonic() >= self._next_search:
            began = time.monotonic()
            self._search()
            self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE
        own = self._read_own()
        return own if isinstance(own, Following) else None

    def finish(self) -> Finding:
        """Call this once the agent has ended."""
        self._search()
        own, title = self._read_own(), self._agent.title
        if isinstance(own, str):
            self._calls_path.unlink(missing_ok=True)
            return Finding(None, (f"What it was denied is unknown, since {own}.",))
        debrief = self.debrief_of(own, self._key_line_of)
        notes = [f"{title}'s transcript {gap}, so a denial may be missing." for gap in own.gaps()]
        if unlisted := debrief.denied_count - sum(denial.count for denial in debrief.denied):
            notes.append(f"The list of its calls has {counted(unlisted, 'more denial')}.")
        return Finding(debrief, tuple(notes))

    def debrief_of(self, own: Following, key_line_of: Callable[[str], str] | None = None) -> Debrief:
        return own.tally.debrief(key_line_of).but(resume=self._resume_command(own))

    def _search(self) -> None:
        if self.stores_nothing:
            return
        launches, own = read_launches(self._record.store), self._record.stored
        assert own
        self._rivals = [each for each in alongside(own, launches) if each.worker.provider == own.worker.provider]
        root = self._transcripts.root
        for transcript in self._transcripts.changed_since(self._since, [root]):
            is_named = self.session in (transcript.id, transcript.tag)
            is_possible = is_named if self.session else transcript.folder == str(root)
            if is_possible and (key := transcript.path / transcript.id) not in self._followed:
                self._followed[key] = Following(self._transcripts, transcript, self._since, self._secrets)

    def _read_own(self) -> Following | str:
        """The launch's own transcript, or else why none can be taken for it."""
        if self.stores_nothing:
            return f"{self._agent.title} stores no transcript with {self._transcripts.forgetting_flag}"
        taken = {_session_of(rival) for rival in self._rivals}
        unclaimed = [
            each
            for each in self._followed.values()
            if self.session or not (taken - {""}) & {each.transcript.id, each.transcript.tag}
        ]
        for each in unclaimed:
            each.reader.read_new()
        fitting = self._by_prompt(unclaimed)
        if not fitting:
            problem = "could be read" if self.session and unclaimed else "was found"
            return f"no transcript of {self._agent.title}'s {problem} for it"
        # A launch that continues the latest session may have continued this one.
        is_shared = self.session in taken or ("" in taken and fitting[0].tally.prompts > 1)
        if fitting[1:] or is_shared:
            return f"its transcript can't be told from that of another {self._agent.title} session in this folder"
        with suppress(OSError):
            fitting[0].write_lines(self._calls_path)
        return fitting[0]

    def _by_prompt(self, followed: Sequence[Following]) -> list[Following]:
        """Those that were given the launch's prompt. If that is not known, those that were given any."""
        if self.session:
            return [each for each in followed if each.tally.prompt or each.tally.calls]
        prompted = [each for each in followed if each.tally.prompt]
        added = self._admission.request.arguments and self.argv[-1]
        with_added = [each for each in prompted if added and _is_in(added, each.tally.prompt)]
        return with_added if with_added or (added and self._admission.command.direct_release) else prompted

    @property
    def _calls_path(self) -> Path:
        return self._record.store.folder / calls_name(self._record.id)

    def _key_line_of(self, output: str) -> str:
        run = self._run
        patterns = (toolchain(run.project, Settings(), {}).error_patterns() for toolchain in load_toolchains())
        return key_line(output, run.root, patterns)

    def _resume_command(self, own: Following) -> str | None:
        """It names the role and not its flags, so that it still holds after a fix. A script can't be told to resume."""
        request, run, worker = self._admission.request, self._run, self._worker
        prompt, handoff = (own.tally.prompt or "").split(), self._admission.command.environment[HANDOFF_VARIABLE]
        if worker.is_script or (worker.rehearsed and not self._admission.command.direct_release):
            return None

        def with_new_prompt(words: Sequence[str]) -> list[str]:
            return [_GO_ON if word.replace("{handoff}", handoff).split() == prompt else word for word in words]

        arguments = with_new_prompt(request.arguments)
        if _GO_ON not in with_new_prompt(self.argv):  # all of it or a part came through standard input
            last = arguments[-1].split() if arguments else []
            if last and last in (prompt[: len(last)], prompt[-len(last) :]):
                arguments[-1] = _GO_ON
            elif not self._has_terminal:  # A person who typed the first prompt types the next one too.
                arguments.append(_GO_ON)
        words = ["preflight", "exec", "-C", str(run.root), "--phase", worker.phase, "--role", worker.role]
        words += ["--task-preflight", run.named_manifest] if run.named_manifest else []
        words += ["--state-dir", str(run.state_dir)] if run.state_dir != find_state_dir() else []
        words += ["--resume", own.transcript.id]
        for argument in arguments:
            words += [f"--arg={argument}"] if argument.startswith("-") else ["--arg", argument]
        words += ["--", *with_new_prompt(request.command)] if request.command else []
        return shlex.join(map(Redactor(self._secrets).text, words))


def _session_of(launch: Launch) -> str:
    return launch.recording.session if launch.recording else ""


def _is_in(words: str, prompt: str | None) -> bool:
    return " ".join(words.split()) in " ".join((prompt or "").split())
