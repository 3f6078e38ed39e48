"""Gemini CLI's configuration, for what must be known without starting it."""

import glob
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import AgentConfig, Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.config_files import dotenv_variables, read_layer
from preflight_tui.agents.start_up_files import sourced_by
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.environment import home_of

PROMPT_FLAG = "--prompt"
SYSTEM = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
SYSTEM_PATHS = ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
_STRING_OR_COMMENT = r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'

File = tuple[Path, dict[str, Any]]


class GeminiConfig(AgentConfig):
    """The project's files are read as if its folder were trusted, since Gemini CLI starts in no other."""

    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        super().__init__(invocation, environment)
        root = self.root
        self.home = gemini_home(root, environment)
        """What Gemini CLI takes for the home folder."""
        self.folder = self.home / ".gemini"
        self.trust_file = root / (
            environment.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or self.folder / "trustedFolders.json"
        )
        system_path, defaults_path = (environment.get(name) for name in SYSTEM_PATHS)
        self.system = _read(root / (system_path or SYSTEM / "settings.json"))
        self.defaults = _read(root / (defaults_path or self.system[0].with_name("system-defaults.json")))
        self.user, self.local = _read(self.folder / "settings.json"), _read(root / ".gemini/settings.json")
        self.layers = [self.defaults, self.user, self.local, self.system]
        """Later ones win."""
        self.effective = merged(content for _, content in self.layers)
        self._env_files = list(self._env_files_tried())
        self.configured_variables = _assignments(self._env_files[-1])
        """The variables of the `.env` file that Gemini CLI loads."""
        self.variables = {**self.configured_variables, **environment}
        self._extensions = list(self._extension_folders())
        self.extension_manifests = [_read_if_valid(folder / "gemini-extension.json") for folder in self._extensions]
        model = self.worker.last("--model") or self.variables.get("GEMINI_MODEL")
        self.facts = self.facts.but(
            model=model or dig(self.effective, str, "model", "name"),
            sandbox=f"{self.mode}{' with sandbox' if self.has_sandbox else ''}",
            has_os_sandbox=self.has_sandbox,
            has_network=True,
        )

    @property
    def mode(self) -> str:
        given = "yolo" if self.worker.has("--yolo") else self.worker.last("--approval-mode")
        return given or dig(self.effective, str, "general", "defaultApprovalMode") or "default"

    @property
    def has_sandbox(self) -> bool:
        return is_on(dig(self.effective, object, "security", "toolSandboxing"))

    def files(self) -> list[str]:
        """Its shell is `bash -c`, which reads no start-up file but the one in BASH_ENV."""
        root, variables = self.root, self.variables
        names = ["bash", "node", *(["bwrap"] if self.facts.has_os_sandbox else [])]
        programs = (shutil.which(name, path=variables.get("PATH")) for name in names)
        start_up = [str(root / name)] if (name := variables.get("BASH_ENV")) else []
        start_up += sourced_by(start_up, variables)
        own = binaries(self.worker, root, self.environment, [])
        return [*own, *self._settings_files(), *filter(None, programs), *start_up]

    def _settings_files(self) -> list[str]:
        paths = [*(path for path, _ in self.layers), *self._env_files, self.trust_file, *self._policies()]
        paths += [self.root / ".geminiignore", self.folder / "extensions/extension-enablement.json"]
        parts = ("gemini-extension.json", "hooks", "policies", ".env")
        paths += [folder / part for folder in self._extensions for part in parts]
        return list(map(str, paths))

    def has_session(self, name: str) -> bool:
        """A file's name ends in the start of the id, and its text has it all."""
        with suppress(OSError):
            return any(f'"{name}"'.encode() in path.read_bytes() for path in self.sessions(name[:8]))
        return False

    def sessions(self, ending: str = "") -> list[Path]:
        folder = dict(session_folders(self.home)).get(str(self.root))
        return list(folder.glob(f"session-*{glob.escape(ending)}.json*")) if folder else []

    def is_trusted(self) -> bool | None:
        """It is None while nothing has decided that. Of the saved answers, the one for the nearest folder counts."""
        is_skipped = self.worker.has("--skip-trust") or self.variables.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"
        if is_skipped or dig(self.effective, bool, "security", "folderTrust", "enabled") is False:
            return True
        answers = _read_if_valid(self.trust_file)[1]
        for name in sorted(answers, key=len, reverse=True):
            folder = Path(name).parent if answers[name] == "TRUST_PARENT" else Path(name)
            if self.root.is_relative_to(folder.resolve()):
                return bool(answers[name] != "DO_NOT_TRUST")
        return None

    def _policies(self) -> Iterator[Path]:
        yield from (SYSTEM / "policies", self.folder / "policies", self.root / ".gemini/policies")
        names = [name.strip() for flag in ("--policy", "--admin-policy") for name in self._listed(flag)]
        for key in ("policyPaths", "adminPolicyPaths"):
            names += [str(name) for _, content in self.layers for name in dig(content, list, key) or ()]
        for name in filter(None, names):
            path = re.sub(r"\$\{?(\w+)\}?", lambda found: self.variables.get(found[1], found[0]), name)
            yield self.home / path[2:] if path.startswith("~/") else self.root / path

    def _listed(self, flag: str) -> list[str]:
        return ",".join(self.worker.values(flag)).split(",")

    def _extension_folders(self) -> Iterator[Path]:
        for folder in sorted(filter(os.path.isdir, self.folder.glob("extensions/*"))):
            _, origin = _read_if_valid(folder / ".gemini-extension-install.json")
            yield Path(str(origin.get("source"))) if origin.get("type") == "link" else folder

    def _env_files_tried(self) -> Iterator[Path]:
        """Gemini CLI loads the first that exists, which is the last of these."""
        ignores_local = is_on(dig(self.effective, object, "advanced", "ignoreLocalEnv"))
        for folder in (self.root, *self.root.parents, self.home):
            for name in (".gemini/.env",) if ignores_local and folder != self.home else (".gemini/.env", ".env"):
                if os.path.isdir(folder / name):  # a virtual environment, which ends the search with nothing
                    yield Path(os.devnull)
                    return
                yield folder / name
                if os.path.exists(folder / name):
                    return


def gemini_home(root: Path, environment: Mapping[str, str]) -> Path:
    return root / (environment.get("GEMINI_CLI_HOME") or home_of(environment))


def session_folders(home: Path) -> Iterator[tuple[str, Path]]:
    """Each folder in which Gemini CLI has been started, and where it keeps the sessions of that."""
    for marker in filter(os.path.isfile, home.glob(".gemini/tmp/*/.project_root")):
        with suppress(OSError):
            yield marker.read_text(errors="replace").strip(), marker.with_name("chats")


def is_on(value: object) -> bool:
    """A switch may be written as text, or come from a variable. One that might be on counts as on."""
    return bool(value) and str(value).lower() not in ("false", "0")


def _read(path: Path) -> File:
    return path, read_layer(path, _parse)


def _read_if_valid(path: Path) -> File:
    """Gemini CLI goes on without an extension that it can't read."""
    try:
        return _read(path)
    except BlockedError:
        return path, {}


def _parse(text: str) -> dict[str, Any]:
    """Comments are allowed, and nothing else that JSON forbids. A rehearsal must not mend what stops the launch."""
    content = json.loads(re.sub(_STRING_OR_COMMENT, lambda found: found[1] or " ", text, flags=re.DOTALL))
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def _assignments(path: Path) -> dict[str, str]:
    text = path.read_text(errors="replace") if os.path.isfile(path) and os.access(path, os.R_OK) else ""
    return dotenv_variables(text, is_node=True)
