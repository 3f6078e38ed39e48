"""Why something is not READY. Its kind and subjects are for code, and its sentences are only for people."""

from collections.abc import Callable
from enum import StrEnum

from preflight_tui.common.record import Record


class Kind(StrEnum):
    """The values are stored, and are in the JSON report. A comment says what a kind's subjects are, if it has any."""

    # The operator's files
    UNAPPROVED = "unapproved"
    BAD_PLAN = "bad-plan"
    BAD_DESIGN = "bad-design"  # the case, if it is about one
    BAD_PATH = "bad-path"
    INPUT_CHANGED = "input-changed"  # the file
    NOT_PINNED = "not-pinned"  # the case, if it is about one
    RUNTIME_FILE_MISSING = "runtime-file-missing"  # the file
    NO_WORKER = "no-worker"

    # A check's or a setup step's command
    PROGRAM_NOT_FOUND = "program-not-found"  # the program
    NOT_EXECUTABLE = "not-executable"  # the program
    NOT_STARTED = "not-started"  # the program
    COMMAND_FAILED = "command-failed"
    TIMED_OUT = "timed-out"
    CONTRACT_BROKEN = "contract-broken"  # the cases, if it is about some
    PROCESS_LOST = "process-lost"

    # The workspace
    SOURCE_CHANGED = "source-changed"  # the files
    BINDING_CHANGED = "binding-changed"  # the binding
    PROJECT_IGNORED = "project-ignored"
    COPY_FAILED = "copy-failed"
    NO_SPACE = "no-space"
    WRONG_PACKAGES = "wrong-packages"
    AGENT_RUNNING = "agent-running"
    UNREVIEWED_CHANGE = "unreviewed-change"  # the files

    # The agent's start
    AGENT_NOT_FOUND = "agent-not-found"
    AGENT_TOO_OLD = "agent-too-old"
    AGENT_FAILED = "agent-failed"
    BAD_LAUNCH_COMMAND = "bad-launch-command"
    BAD_AGENT_CONFIG = "bad-agent-config"
    NO_CREDENTIAL = "no-credential"  # the variables that are lacking, if they are known
    UNKNOWN_MODEL = "unknown-model"
    CANNOT_REHEARSE = "cannot-rehearse"
    CANNOT_PROBE = "cannot-probe"
    HOOK_NOT_ACCEPTED = "hook-not-accepted"  # the hooks, as the role's `accept` would list them
    FLAG_NOT_ACCEPTED = "flag-not-accepted"  # the flags, as the role's `accept` would list them

    # What the agent does when it is asked for something. Any subjects are names that its rules go by.
    COMMAND_REFUSED = "command-refused"
    EDIT_REFUSED = "edit-refused"
    READ_REFUSED = "read-refused"
    WOULD_ASK = "would-ask"
    LEFT_TO_MODEL = "left-to-model"
    SHELL_FAILED = "shell-failed"
    SANDBOX_FAILED = "sandbox-failed"

    # What the agent is given
    UNKNOWN_NAME = "unknown-name"  # the nearest real names
    SERVER_FAILED = "server-failed"  # the server
    TOOL_REFUSED = "tool-refused"  # what a rule that allows it would name, if one could
    TOOL_FAILED = "tool-failed"
    INSTRUCTIONS_LOST = "instructions-lost"  # the file
    UNPROVABLE = "unprovable"  # what a rule that settles it would name, if one could

    # Only a launch has these
    PAUSED = "paused"
    LOCKED = "locked"
    INVALID = "invalid"

    UNKNOWN = "unknown"
    """It was stored by a release before 0.4.0."""


class Blocker(Record):
    kind: Kind = Kind.UNKNOWN
    reason: str = ""
    recovery: str = ""
    """Preflight's own advice. It is empty where a check's recovery text is all there is to say."""
    file: str | None = None
    """The file to open to mend it."""
    line: int | None = None
    subjects: tuple[str, ...] = ()
    """What it is about, such as a program or some hooks. `Kind` says which."""
    quoted: str = ""
    """The words of another program, such as an agent's refusal. Advice may search these, and never `reason`."""

    def __str__(self) -> str:
        return f"{self.reason}. {self.recovery}".strip()

    @property
    def launch_may_work(self) -> bool:
        """Whether all that is wrong is that no rehearsal can show the launch, as with one in a container."""
        return self.kind in (Kind.CANNOT_REHEARSE, Kind.FLAG_NOT_ACCEPTED, Kind.AGENT_TOO_OLD)

    def masked(self, mask: Callable[[str], str]) -> "Blocker":
        """With `mask` applied to all that may hold a secret."""
        return self.but(reason=mask(self.reason), subjects=tuple(map(mask, self.subjects)), quoted=mask(self.quoted))


class BlockedError(Exception):
    """Something that a verdict needs can't be established."""

    def __init__(
        self,
        kind: Kind,
        reason: str,
        recovery: str = "",
        file: str | None = None,
        *,
        subjects: tuple[str, ...] = (),
        quoted: str = "",
    ) -> None:
        super().__init__(reason)
        self.blocker = Blocker(kind, reason, recovery, file, subjects=subjects, quoted=quoted)

    @classmethod
    def of(cls, blocker: Blocker) -> "BlockedError":
        error = cls(blocker.kind, blocker.reason)
        error.blocker = blocker
        return error
