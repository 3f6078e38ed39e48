"""Pointing Gemini CLI at the endpoint, and showing that nothing overrides that."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed, shown
from preflight_tui.providers.gemini import PROVIDER
from preflight_tui.providers.gemini.credentials import API_KEY, GATEWAY, VERTEX, login_type
from preflight_tui.providers.gemini.home import make_home
from preflight_tui.providers.gemini.settings import SYSTEM_PATHS, Settings, is_on
from preflight_tui.providers.rehearsal.agent import Start
from preflight_tui.providers.rehearsal.stage import Stage

_REDIRECTABLE = (API_KEY, VERTEX, GATEWAY)
_USE_RUNNER = "give the checks `execution: runner`, and leave out the role's `edits`"

# Node loads this before any program. Those that only lead to Gemini CLI, such as npx, go on.
_REPORTER = """\
if (/gemini/.test(require("path").basename(process.argv[1] || ""))) {
    const report = { arguments: process.argv.slice(2), variables: process.env, folder: process.cwd() };
    require("fs").writeFileSync(__filename + ".json", JSON.stringify(report));
    process.exit(0);
}
"""


class Arrival(Record):
    """What reaches Gemini CLI's own process, past any script around it."""

    arguments: Sequence[str]
    variables: Mapping[str, str]
    folder: str


class Redirect:
    def __init__(self, stage: Stage, settings: Settings) -> None:
        self._stage, self._settings = stage, settings
        key = f"rehearsal-{token()}"
        # Some are empty rather than unset, since a `.env` file would fill in an unset one.
        self.variables = {
            "GEMINI_CLI_HOME": str(stage.folder / "home"),
            "GOOGLE_GEMINI_BASE_URL": stage.url,
            "GOOGLE_VERTEX_BASE_URL": stage.url,
            "GEMINI_API_KEY": key,
            "GOOGLE_API_KEY": key,
            "GEMINI_CLI_CUSTOM_HEADERS": "",
            "GEMINI_CLI_AUTH_OVERRIDE": "",
            "GOOGLE_GENAI_USE_GCA": "",
            "GEMINI_TELEMETRY_ENABLED": "false",
        }

    def prepare(self) -> None:
        """Raises `BlockedError` for a setting that outranks the user's, and so ours."""
        settings = self._settings
        kind = VERTEX if login_type(settings) == VERTEX else API_KEY
        overrides = {
            "security": {"auth": {"selectedType": kind, "enforcedType": ""}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},  # its extension manager does not heed the variable
            "experimental": {"gemmaModelRouter": {"enabled": False, "autoStartServer": False}},
            "model": {"maxSessionTurns": -1},
        }
        for path, content in (settings.project, settings.system):
            if fault := _outranking_fault(content):
                raise BlockedError(
                    f"{shown(str(path))} {fault}, which a rehearsal can't override, so it could reach a model",
                    f"Move that to {shown(str(settings.user[0]))}. If it must stay, {_USE_RUNNER}.",
                    str(path),
                )
        for path, content in settings.layers:
            if '"httpOptions"' in json.dumps(content.get("modelConfigs")):
                raise BlockedError(
                    f"{shown(str(path))} has `httpOptions` in `modelConfigs`, so a rehearsal could reach a model",
                    "Set the address in GOOGLE_GEMINI_BASE_URL, and headers in GEMINI_CLI_CUSTOM_HEADERS.",
                    str(path),
                )
        try:
            make_home(self._stage.folder / "home", settings, overrides)
        except OSError as error:
            raise BlockedError(f"Gemini CLI's configuration can't be read: {error}", "Make it readable.") from None

    def confirm(self, start: Start) -> Arrival:
        """Gemini CLI can't report its settings, and logs in as it starts. So it is stopped before its first line."""
        reporter = self._stage.folder / "reporter.cjs"
        write_atomically(reporter, _REPORTER.encode())
        options = f"--require {json.dumps(str(reporter), ensure_ascii=False)}"
        variables = {**start.variables, "NODE_OPTIONS": options}
        ended = self._stage.consult(Start([*start.arguments, "--version"], variables))
        report = reporter.with_name(f"{reporter.name}.json")
        if not report.exists() and ended.exit.code != 0:
            raise self._stage.blocked("did not start", self._stage.script.start_failure(ended.errors))
        if not report.exists():
            raise BlockedError(
                "nothing shows which variables reach Gemini CLI, so it could reach a model",
                "A script around it must run it on this machine, and keep NODE_OPTIONS. "
                'To add to that, write NODE_OPTIONS="$NODE_OPTIONS …".',
            )
        arrival = Arrival(**json.loads(report.read_bytes()))
        self._require_unchanged(arrival)
        self._require_no_container(arrival)
        return arrival

    def _require_unchanged(self, arrival: Arrival) -> None:
        found = arrival.variables
        wanted = {name: self._stage.environment.get(name) for name in SYSTEM_PATHS} | self.variables
        changed = [name for name, value in wanted.items() if found.get(name) != value]
        changed += [name for name in ("NO_PROXY", "no_proxy") if not _spares_loopback(found.get(name, ""))]
        changed += PROVIDER.read_arguments(arrival.arguments[:-1]).refused
        if not os.path.samefile(arrival.folder, self._settings.root):
            changed.append("the working directory")
        if changed:
            raise BlockedError(
                f"a script around Gemini CLI sets {listed(changed)}, so it could reach a model",
                "Take that out of the script. A variable can go in the role's `env`.",
            )

    def _require_no_container(self, arrival: Arrival) -> None:
        variables = {**self._settings.loaded, **arrival.variables}
        has_flag = ("--sandbox", "") in PROVIDER.read_arguments(arrival.arguments).options
        choices = [dig(content, object, "tools", "sandbox") for _, content in self._settings.layers]
        # Gemini CLI may pass over the project's file and the system's, so neither is relied on to turn it off.
        is_set = any(is_on(each.get("enabled") if isinstance(each, dict) else each) for each in choices)
        is_asked = has_flag or is_on(variables.get("GEMINI_SANDBOX", "").strip() or is_set)
        if is_asked and not variables.get("SANDBOX"):
            raise BlockedError(
                "the launch starts all of Gemini CLI in a sandbox or a container, where a rehearsal can't follow it",
                "Use `security.toolSandboxing` in place of `--sandbox`, GEMINI_SANDBOX or `tools.sandbox`. "
                f"Or {_USE_RUNNER}.",
            )


def _outranking_fault(content: dict[str, Any]) -> str | None:
    auth = dig(content, dict, "security", "auth") or {}
    if auth.get("selectedType", API_KEY) not in _REDIRECTABLE:
        return f"sets `security.auth.selectedType` to {shown(str(auth['selectedType']))}"
    if (auth.get("enforcedType") or API_KEY) not in _REDIRECTABLE:
        return f"sets `security.auth.enforcedType` to {shown(str(auth['enforcedType']))}"
    if is_on(dig(content, object, "experimental", "gemmaModelRouter", "enabled")):
        return "turns on `experimental.gemmaModelRouter`"
    return None


def _spares_loopback(hosts: str) -> bool:
    return hosts == "*" or "127.0.0.1" in hosts.split(",")
