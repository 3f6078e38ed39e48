"""Advice for what Codex refuses and what its sandbox denies, and the changes that `fix` may offer."""

import re
import shlex
import shutil
from collections.abc import Iterator

from preflight_tui.advice.failure import DENIED_SOCKET, DENIED_WRITE, PROGRAM_NOT_FOUND, Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.advice.hints import HintRule, sandboxed_write
from preflight_tui.agents.codex.config import TRUST_FIX, CodexConfig
from preflight_tui.agents.grants import adding, git_grant, leading, replacing, tool_grant, tool_rules
from preflight_tui.agents.rehearsal.role_scripts import USE_HELPER
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.agents.worker import Facts, Worker
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import quoted
from preflight_tui.manifest.settings import Role

# Refusals


OUTPUT = "\nOutput:\n"
"""In an answer, this parts Codex's own words from the command's."""

BY_HOOK = r"^Command blocked by \w+ hook"
ASKS = r"approval request failed|approval required|rejected by user|approval is not supported"
NO_TOOL = r"^unsupported call"
_ADVICE = {
    BY_HOOK: "Change that hook, in Codex's hooks.json or config.toml.",
    NO_TOOL: "Turn Codex's shell tool on: `features.shell_tool` and `features.unified_exec`.",
    r"rm -f style": "Codex never runs `rm -f` by itself. Move it into a script, or allow it in a `.rules` file.",
    ASKS: "Nobody can approve it in an unattended run. Codex asks for a command that a `prompt` rule in its `.rules` "
    "files matches, and for one such as `rm -rf`. Narrow that rule, or move the command into a script.",
    r"rejected: ": "Remove or narrow the `forbidden` rule in Codex's `.rules` files, or launch with `--ignore-rules`.",
}
_TRY_THE_SANDBOX = "Make `codex sandbox -- true` work with the launch's flags."


def refused_command(answer: Answer, config: CodexConfig, state_directory: str) -> Blocker:
    header, has_started, output = answer.text.partition(OUTPUT)
    if not has_started:
        advice = _advice(header, config) or _TRY_THE_SANDBOX
        return Blocker(Kind.COMMAND_REFUSED, f"Codex did not run it, and said {quoted(header)}", advice)
    if output.startswith(("bwrap:", "sandbox-exec:")):
        return Blocker(
            Kind.SANDBOX_FAILED,
            f"the Codex sandbox did not start: {output.splitlines()[0]}",
            _TRY_THE_SANDBOX,
            quoted=output.splitlines()[0],
        )
    said = f". It printed {quoted(output)}" if output.strip() else ""
    return Blocker(
        Kind.SHELL_FAILED,
        f"Codex's shell did not read Preflight's start-up hook, so nothing shows where or how it ran{said}",
        "Look for a start-up file that calls `exit` or `exec`, "
        f"or a permission profile that hides {state_directory}. {USE_HELPER}",
    )


def refused_edit(answer: Answer, config: CodexConfig) -> Blocker:
    header, _, output = answer.text.partition(OUTPUT)
    is_about_the_tool = config.asks_about_everything or re.search(f"{BY_HOOK}|{NO_TOOL}", header)
    return Blocker(
        Kind.EDIT_REFUSED,
        f"Codex said {quoted(output or header)}",
        (is_about_the_tool and _advice(header, config))
        or "Launch with `--sandbox workspace-write`. Codex never edits in .git, .codex, .agents or .aws.",
    )


def is_question(answer: Answer) -> bool:
    """With the policy `never`, Codex says that approval is required, and asks nobody."""
    return bool(re.search(ASKS, answer.text)) and not re.search(r"(?i)approval\b.* never", answer.text)


def _advice(words: str, config: CodexConfig) -> str | None:
    if config.asks_about_everything and re.search(ASKS, words):
        return f"In a project that is marked `untrusted`, Codex asks about everything. {TRUST_FIX}"
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, words)), None)


# Hints


NETWORK_FIX = (
    "Add `-c sandbox_workspace_write.network_access=true` to the worker's command, with `--sandbox workspace-write`."
)
DENIED_NETWORK = f"{DENIED_SOCKET}|Could not resolve host|EAI_AGAIN|Temporary failure in name resolution"
_READ_ONLY = f"(?:{DENIED_WRITE})"
_PROTECTED = (".agents", ".codex", ".aws")
"""In each folder that the sandbox lets be written, it keeps these read-only, as it does .git."""
_REJECTS_FULL_AUTO = r"unexpected argument '--full-auto'"

_OUTSIDE = "any write to .git or outside the project, temporary and added folders"
_DENIED_WRITES = {
    "read-only": "every write",
    ":read-only": "every write",
    "workspace-write": _OUTSIDE,
    ":workspace": _OUTSIDE,
}
"""By the sandbox's name. What a profile of the operator's own denies is not known."""


def denials(facts: Facts) -> str | None:
    if not facts.has_os_sandbox or facts.sandbox not in _DENIED_WRITES:
        return None
    return f"Codex's sandbox denies {'' if facts.has_network else 'sockets and '}{_DENIED_WRITES[facts.sandbox]}."


def _git_folders(failure: Failure, _: str) -> str | None:
    """The flags that let Git write. A linked worktree has two folders, and opening either one alone is not enough."""
    if failure.sandbox != "workspace-write" or failure.is_only_in_copy:
        return None
    repository = failure.project.repository
    folders = dict.fromkeys([repository.common_dir, repository.git_dir])
    return shlex.join(word for folder in folders for word in ("--add-dir", str(folder)))


def _in_protected_folder(failure: Failure, _: str) -> str | None:
    path, root = failure.refused_write, failure.project.root
    return next((name for name in _PROTECTED if failure.sandbox and path and path.is_relative_to(root / name)), None)


def _in_cache(failure: Failure, _: str) -> str | None:
    path = failure.refused_write
    if not failure.sandbox or not path or path.is_relative_to(failure.project.repository.top):
        return None
    return str(path) if "/." in str(path) and ".git" not in path.parts else None


def _in_workspace_write(failure: Failure, found: str) -> str | None:
    return sandboxed_write(failure, found) if failure.sandbox == "workspace-write" else None


def _is_lost(failure: Failure, program: str) -> bool:
    return not failure.is_only_in_copy and "/" not in program and bool(shutil.which(program))


HINT_RULES = (
    HintRule(
        _REJECTS_FULL_AUTO,
        "This release of Codex has no `--full-auto`.",
        "Put `--sandbox workspace-write` in its place. For a role in the settings, `preflight fix` does that.",
    ),
    HintRule(
        PROGRAM_NOT_FOUND,
        "{0} is on your PATH but not on Codex's, which runs commands in a login shell that may set PATH anew.",
        "Launch with `-c allow_login_shell=false` to keep your PATH, or add the folder to PATH in your profile.",
        _is_lost,
    ),
    HintRule(
        r"bwrap: ",
        "Codex can't make its sandbox here, usually because user namespaces are off.",
        "Allow unprivileged user namespaces, or in a container relax its seccomp and AppArmor profiles.",
        lambda failure, _: failure.is_of(Kind.SANDBOX_FAILED, Kind.READ_REFUSED),
    ),
    HintRule(
        rf"{_READ_ONLY}|No usable temporary directory",
        "The read-only sandbox refuses every write, temporary files too.",
        "Launch this worker with `--sandbox workspace-write`, or make the check write nothing.",
        lambda failure, _: failure.sandbox in ("read-only", ":read-only"),
    ),
    HintRule(
        rf"(?:Unable to create '.*\.lock'|unable to create temporary file): {_READ_ONLY}",
        "The sandbox keeps Git's own folders read-only.",
        "Launch with `{0}`. Beware that a hook written there later runs outside the sandbox.",
        _git_folders,
    ),
    HintRule(
        _READ_ONLY,
        "Codex's sandbox protects the project's {0}, although it lets the rest be written.",
        "Have the check write elsewhere. Or create that very folder and launch with `--add-dir {0}`, "
        "which lets the agent change what later runs load from it.",
        _in_protected_folder,
    ),
    HintRule(
        _READ_ONLY,
        "The sandbox keeps {0} read-only, and a tool tried to write there, perhaps for a cache.",
        "Point the cache at /tmp or the project in the role's `env` (often XDG_CACHE_HOME), or use `--add-dir`.",
        _in_cache,
    ),
    HintRule(
        _READ_ONLY,
        "The sandbox refused a write to {0}. It allows writes only in the project and temporary folders, "
        "and never in .git.",
        "Launch with `--add-dir DIR` for the folder that the check writes to.",
        _in_workspace_write,
    ),
    HintRule(
        DENIED_NETWORK,
        "The sandbox denies sockets, even on loopback.",
        NETWORK_FIX,
        lambda failure, _: bool(failure.sandbox) and not failure.has_network,
    ),
)


# Grants


_WORKSPACE_WRITE = replacing(["--sandbox", "-s"], "workspace-write")
_INSTRUCTION_BYTES = 32 * 1024


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    """Codex takes no `--sandbox` or `--add-dir` after `exec resume` or `exec fork`, so there the flags come first."""
    for grant in _grants(failure):
        is_moved = worker.has("resume", "fork")
        yield grant.but(change_role=leading(grant.change_role)) if grant.change_role and is_moved else grant


def _grants(failure: Failure) -> Iterator[Grant]:
    """An allow rule is never among them, since it takes a command out of the sandbox."""
    if not failure.has_started:
        if failure.shows(_REJECTS_FULL_AUTO):
            effect = "Start, with `--sandbox workspace-write` in the place of `--full-auto`."
            yield Grant("workspace-write", effect, _without_full_auto)
        return
    if failure.argv:
        yield Grant(
            "path",
            "Keep your PATH, by running commands without a login shell.",
            adding(("-c", "allow_login_shell=false")),
            may_harm=True,
            is_guess=not failure.shows(PROGRAM_NOT_FOUND),
        )
    blamed = [cache for cache in failure.caches if cache.is_blamed_in(failure.text)]
    needs_sockets = failure.shows(DENIED_NETWORK) or any(cache.needs_network for cache in blamed)
    # A permission profile is left alone. Replacing it with a mode could open more than the check needs.
    if failure.sandbox in ("read-only", ":read-only"):
        is_denied = failure.shows(r"(?i)read-only|EROFS|No usable temporary directory")
        is_needed = is_denied or bool(blamed) or needs_sockets  # no other mode can have sockets
        yield Grant(
            "write",
            "Write in the project and in temporary folders.",
            _WORKSPACE_WRITE,
            is_guess=bool(failure.argv) and not is_needed,
        )
    elif failure.sandbox != "workspace-write":
        return
    if failure.argv and not failure.has_network:
        yield Grant(
            "sockets",
            "Use sockets: listen on loopback, and also reach the internet.",
            adding(("-c", "sandbox_workspace_write.network_access=true")),
            is_guess=not needs_sockets,
        )
    if failure.argv:
        yield git_grant(failure, lambda folders: adding(*(("--add-dir", folder) for folder in folders)))


def _without_full_auto(role: Role) -> Role:
    return _WORKSPACE_WRITE(role.but(command=[word for word in role.command if word != "--full-auto"]))


def need_grants(failure: Failure) -> Iterator[Grant]:
    for setting in tool_rules(failure):
        grant = tool_grant(failure.name.removeprefix("tool:"), adding(("-c", setting)))
        is_for_all = "default_tools_approval_mode" in setting
        yield grant.but(warning="That allows all of the server's tools." if is_for_all else "")
    if failure.is_of(Kind.INSTRUCTIONS_LOST):
        files = (path for folder in failure.project.lineage for path in folder.glob("AGENTS*.md") if path.is_file())
        if (size := sum(path.stat().st_size for path in files)) > _INSTRUCTION_BYTES:
            budget = 1 << (size.bit_length() + 1)  # it leaves room for the files to grow
            effect = f"Load up to {budget // 1024} KiB of instructions."
            yield Grant("instructions", effect, adding(("-c", f"project_doc_max_bytes={budget}")))
