"""The command line: every command with its flags. `--help` loads little else, so keep its imports light."""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import NoReturn

from preflight_tui.common.release import __version__
from preflight_tui.common.status import PHASES
from preflight_tui.manifest.settings import AGENTS

NOT_LAUNCHED = 125
_HOW_TO_GIVE_A_COMMAND = {
    "exec": ". Give a prompt with --arg, or a whole command after `--`.",
    "try": ". Put `--` before the command.",
}


def parse(arguments: list[str]) -> argparse.Namespace:
    """The options, with the command's name as `name`. Bad usage ends the process."""
    parsers = _parsers()
    if "_ARGCOMPLETE" in os.environ:  # the script of `preflight completion` sets it
        from preflight_tui.cli.completion import complete

        complete(parsers[""])
    ours, launch_command = _set_apart(arguments)
    options, unknown = parsers[""].parse_known_args(ours)
    parser = parsers[options.name or ""]
    if stray := unknown or getattr(options, "command", None):
        parser.error(f"unrecognized arguments: {' '.join(stray)}{_HOW_TO_GIVE_A_COMMAND.get(options.name, '')}")
    if options.all and options.name not in (None, "watch", "status", "clean"):
        parser.error("--all goes with watch, status, clean, or no command.")
    if options.all and (options.directory or options.manifest):
        parser.error("--all covers every project, so it takes neither -C nor --task-preflight.")
    options.command = launch_command
    options.arg = [value.removeprefix("=") for value in getattr(options, "arg", ())]
    return options


def _set_apart(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The words for argparse, and the command after `exec --` or `try --`, which may look like our flags.

    Each value of `--arg` gets a `=` in front, since argparse would drop one that is just `--`.
    """
    ours: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--" and _HOW_TO_GIVE_A_COMMAND.keys() & ours:
            break
        if word == "--arg" and (value := next(words, None)) is not None:
            ours.append(f"--arg=={value}")
        elif word.startswith("--arg="):
            ours.append(word.replace("=", "==", 1))
        else:
            ours.append(word)
    return ours, list(words)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        # `exec` leaves every other status to the command that it launches.
        self.exit(NOT_LAUNCHED if self.prog.endswith(" exec") else 2, f"{self.prog}: {message}\n")


def _parsers() -> dict[str, _Parser]:
    """Each command's parser by its name, and the top one by an empty name."""
    top = _Parser(
        prog="preflight",
        description="Prove that a coding agent can work in its sandbox before you launch it. "
        "With no command, open the console and check every phase.",
        epilog="Exit codes: 0 READY, 1 BLOCKED, 2 bad usage or file, 3 no verdict, 125 exec launched nothing.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"preflight {__version__}")
    top.add_argument("--all", action="store_true", help="open the overview of every project and worktree")
    _add_places(top, None)
    top.set_defaults(json=False, junit=None)  # any command may end with a report of an error
    # With neither a command nor a terminal, it is `check`.
    top.set_defaults(phase=None, only=None, execution=None, force=False, jobs=None, approve=False)
    commands = top.add_subparsers(dest="name", metavar="COMMAND", parser_class=_Parser)

    def command(name: str, text: str, *, json: bool = False) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".", allow_abbrev=False)
        _add_places(parser, argparse.SUPPRESS)
        if json:
            parser.add_argument("--json", action="store_true", help="print the JSON report, and nothing else")
        return parser

    trying = command("try", "see what an agent is given here, or whether it could run a command", json=True)
    add = trying.add_mutually_exclusive_group().add_argument
    add("--agent", choices=AGENTS, help="this agent's plain unattended launch")
    add("--role", metavar="NAME", help="this role of the approved settings")
    add("--launch", metavar="LINE", help="this launch, as one quoted command line")
    trying.add_argument("command", nargs="*", metavar="-- COMMAND", help="run it in the agent, with no model")

    add = command("check", "run the checks without the console", json=True).add_argument
    add("--phase", action="append", choices=PHASES, help="only this phase (repeatable)")
    add("--only", action="append", metavar="ID", help="only this check (repeatable)")
    add("--execution", choices=["runner"], help="only the checks that need no agent")
    add("--force", action="store_true", help="reuse nothing")
    add("--jobs", type=_count, metavar="N", help="how many checks run side by side")
    add("--approve", action="store_true", help="first approve the files as they are")
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")

    add = command("exec", "admit a phase for one worker, then launch and record its command").add_argument
    add("--phase", required=True, choices=PHASES)
    add("--role", metavar="NAME", help="the worker's role, if the phase has several")
    add("--arg", action="append", default=[], metavar="TEXT", help="add to the command (repeatable)")
    add("--wait", action="store_true", help="hold a blocked or paused launch until it is admitted")
    add("--wait-timeout", type=_seconds, metavar="S", help="hold it this long, then make a last attempt")
    add("--retry", type=_positive_seconds, metavar="S", help="hold it, and check again every S seconds")
    add("--record", action="store_true", help="keep its output, status and changes, even with `record: false`")
    add("--timeout", type=_positive_seconds, metavar="S", help="record it, and end it after this long with status 124")
    add("--max-denials", type=_count, metavar="N", help="record it, and end it at its Nth denial with status 124")
    add("--resume", metavar="SESSION", help="continue this session of the agent's, as a debrief names it")
    add("--report", type=Path, metavar="FILE", help="write the JSON report, with launched and cause")
    add("command", nargs="*", metavar="-- COMMAND", help="by default, the role's command from the settings")

    add = command(
        "fix", "find, by trial, the smallest change to the settings that clears a block", json=True
    ).add_argument
    add("id", nargs="?", metavar="ID", help="a blocked check or need; by default, each of them")
    add("--yes", action="store_true", help="try the candidates, and apply what is proven, without asking")
    add("--allow", action="append", default=[], metavar="NAME", help="also try this secret, or `git` (repeatable)")

    add = command("learn", "turn what a launch was denied into needs and checks", json=True).add_argument
    add(
        "launch",
        nargs="?",
        metavar="LAUNCH",
        help="its id, or a role for its latest; by default, the last with denials",
    )
    add("--history", action="store_true", help="instead, go by all the agents' stored sessions of this repository")
    add("--role", metavar="NAME", help="the role to add to; by default, the launch's, or that of the build phase")
    add("--add", action="append", default=[], metavar="COMMAND", help="pick this one, without asking (repeatable)")
    add("--run-at-every-launch", action="store_true", help="confirm that a check from --add may be run so")

    _add_all(command("watch", "open the console, read-only"), "the overview of every project and worktree")
    _add_all(command("status", "show the run as it stands", json=True), "every project and worktree")
    command("pause", "end running probes, and admit nothing until resumed")
    command("resume", "lift a pause, check what is not READY, wake held launches", json=True)
    add = command("approve", "show what changed, and approve it").add_argument
    add("--only", choices=["plan"], help="approve the plan and nothing else")
    add("--dry-run", action="store_true", help="show what changed, and approve nothing")

    add = command("logs", "print a check's latest output, or a recorded launch's").add_argument
    add("id", metavar="ID", help="a check's or a launch's id, or a role for its latest launch")
    add("--context", choices=["workspace", "copy"])
    add("-f", "--follow", action="store_true", help="keep printing until it ends")

    command("validate", "report every fault in the manifest and settings")
    add = command("init", "write a starter manifest and settings").add_argument
    add("--agent", choices=AGENTS, help="the workers' agent; by default, the first of these on PATH")
    add = command("pin", "add or refresh the manifest's inputs").add_argument
    add("paths", nargs="*", metavar="PATH", type=Path, help="files or folders; with none, refresh all")
    add("--design", action="store_true", help="add all that the design needs")

    add = command("split", "split design context into lossless parts").add_argument
    add("source", metavar="SOURCE")
    add("--encoding", required=True, choices=["text", "json-string", "mcp-text"])
    add("--output", required=True, metavar="DIR")

    add = command("schema", "print a JSON Schema for editors").add_argument
    add("document", nargs="?", default="manifest", choices=["manifest", "settings"])
    add = command("report", "print the latest attempt for a ticket or CI").add_argument
    add("--format", default="markdown", choices=["markdown", "json", "junit"])
    add = command("demo", "write a small project and open it").add_argument
    add("folder", nargs="?", metavar="DIR", type=Path, help="by default, a new temporary folder")
    _add_all(command("clean", "remove copies, logs and receipts"), "instead, forget every project that has gone")
    add = command("completion", "print the script that completes commands in a shell").add_argument
    add("shell", choices=["bash", "zsh", "fish"])
    return {"": top, **commands.choices}


def _add_places(parser: argparse.ArgumentParser, default: object) -> None:
    add = parser.add_argument_group("where").add_argument
    add("-C", dest="directory", metavar="DIR", type=Path, default=default, help="the project")
    add("--task-preflight", dest="manifest", metavar="FILE", type=Path, default=default, help="the manifest")
    add("--state-dir", metavar="DIR", type=Path, default=default, help="where approvals, receipts and logs are kept")


def _add_all(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--all", action="store_true", default=argparse.SUPPRESS, help=text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number of seconds")


def _positive_seconds(text: str) -> float:
    if not (value := _seconds(text)):
        raise argparse.ArgumentTypeError("must be a number of seconds above 0")
    return value
