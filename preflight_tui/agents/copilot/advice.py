"""Advice for what Copilot CLI refuses, and the changes that `fix` may offer."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.agents.base import error_line
from preflight_tui.agents.command_line import Option
from preflight_tui.agents.copilot.rules import WRITE, allowing, fits_in_rule, reading, uses_helpers
from preflight_tui.agents.grants import adding, leading, marked_if_open, tool_grant, tool_rules
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.nested import dig
from preflight_tui.common.text import quoted, shown

_STATISTICS = r"(?m)^(?:Changes|Duration|Requests|Tokens|Resume) {2,}.*"
WOULD_ASK = "no interactive user response"
BY_RULE = "denied due to the following rules"
BY_HOOK = r"(?i)\bhook\b"
NO_TOOL = r"^Tool '[\w-]+' does not exist"
_ANY_ARGUMENTS = "Copilot CLI's rules don't look at the arguments, so this allows it with any."
_CAUSES = {
    BY_RULE: "Remove or narrow that rule, in `--deny-tool`, `--deny-url` or the "
    "managed settings. An allow rule can't outrank it.",
    NO_TOOL: "Give it that tool: see `--available-tools`, `--excluded-tools` and `--agent`.",
    BY_HOOK: "Change that hook, in Copilot CLI's settings, a `hooks` folder or a plugin.",
    r"(?i)\bplan mode\b": "Launch without `--plan` or `--mode plan`.",
    r"(?i)\bsandbox": "Install what `copilot help sandbox` lists for this system, or set `sandbox.enabled` to false.",
    r"/bash: (?:not found|No such file|Permission denied)": "Its sandbox hides {state_directory}. Let it read "
    "that, in `sandbox.userPolicy.filesystem.readonlyPaths`, or give the check `execution: runner`.",
}


def refused(kind: Kind, answer: Answer, home: Path, state_directory: str) -> Blocker:
    """`home` is the rehearsal's home folder, where Copilot CLI writes down what it would have asked."""
    said = quoted(own_words(answer.text) or answer.text)
    if is_question(answer):
        return _unanswered(_question(home, answer.id), said)
    cause = next((advice for pattern, advice in _CAUSES.items() if re.search(pattern, answer.text)), None)
    recovery = cause or "Look at its hooks and its managed settings."
    return Blocker(kind, f"Copilot CLI said {said}", recovery.format(state_directory=state_directory))


def own_words(text: str) -> str:
    """A tool's answer, without what is added for the model."""
    return re.sub(r" Retry in an interactive session.*|<shellId: .*", "", text)


def is_question(answer: Answer) -> bool:
    return WOULD_ASK in answer.text


def _unanswered(question: object, said: str) -> Blocker:
    request, prompt = dig(question, dict, "permissionRequest"), dig(question, dict, "promptRequest")
    commands = (each for each in dig(request, list, "commands") or () if not dig(each, bool, "readOnly"))
    listed = dig(prompt, list, "commandIdentifiers") or [dig(each, str, "identifier") for each in commands]
    names = list(dict.fromkeys(str(name) for name in listed if name))
    flags: list[Option] = [allowing(name) for name in names if fits_in_rule(name)]
    if dig(request, str, "kind") == "write" or dig(request, bool, "hasWriteFileRedirection"):
        flags.append(WRITE)
    segments = dig(request, list, "commandSegments") or [None]
    start = dig(segments[-1], str, "workingDirectory") or "/"
    named = (os.path.expanduser(str(path)) for path in dig(prompt, list, "paths") or ())
    paths = [os.path.realpath(os.path.join(start, path)) for path in named]
    for path in paths:
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        flags += [("--add-dir", folder)] if WRITE in flags else reading(folder)
    if url := dig(prompt, str, "url"):
        flags.append(("--allow-url", url))
    reason = "Copilot CLI would ask"
    if names:
        reason += " before it runs " + ", ".join(f"`{shown(name)}`" for name in names)
    if paths:
        reason += f", since {shown(paths[0])} is outside the project"
    words = shown(shlex.join(word for flag in dict.fromkeys(flags) for word in flag))
    advice = f"Put `{words}` before `-p` in the role's command." if flags else "Allow it with `--allow-tool`."
    if not all(map(fits_in_rule, names)):
        advice = "No rule can name this command. Move it into a script of the project, and allow that."
    return Blocker(
        Kind.WOULD_ASK,
        f"{reason}, and said {said}",
        f"Nobody can approve it in an unattended run. {advice}",
        subjects=tuple(names),
    )


def _question(home: Path, call_id: str) -> object:
    found = None
    for path in home.glob("session-state/*/events.jsonl"):
        for line in path.read_bytes().splitlines():
            if b'"permission.requested"' in line and call_id.encode() in line:
                with suppress(ValueError):
                    found = dig(json.loads(line), dict, "data")
    return found


def start_failure(output: str) -> str:
    return error_line(re.sub(_STATISTICS, "", output), r"(?i)(?:error|invalid)\b")


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    """Nothing here skips permissions or takes a command out of the sandbox."""
    for name in filter(fits_in_rule, failure.subjects_of(Kind.WOULD_ASK)):
        yield Grant(
            f"allow:{name}",
            f"Run {name} without asking.",
            leading(adding(allowing(name))),
            warning=marked_if_open(_ANY_ARGUMENTS, [f"{name} *"]),
        )
    if uses_helpers(failure.argv):
        yield Grant("helpers", "Read Preflight's own helper scripts.", leading(adding(*reading(RUNTIME))))
    if any(">" in word for word in failure.argv) or (not failure.argv and worker.rehearsed and worker.rehearsed.edits):
        yield Grant("write", "Create and edit files in the project without asking.", leading(adding(WRITE)))


def need_grants(failure: Failure) -> Iterator[Grant]:
    return (tool_grant(rule, leading(adding(("--allow-tool", rule)))) for rule in tool_rules(failure))
