"""A project with the real agents at hand, and no way for any to reach a model."""

import base64
import json
import os
import shlex
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.agents.base import load_agent
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.state.caches import HASHES
from preflight_tui.state.store import Store
from tests.support.endpoint import ModelEndpoint
from tests.support.in_process import InProcessProject
from tests.support.network import may_start_agents
from tests.support.projects import Project, node_compile_cache, real_part

MODEL = "local/test"
"""OpenCode's name for the model at the loopback endpoint."""

_CODEX_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
model_provider = "local"
model_providers.local = {{ name = "local", base_url = "{url}", wire_api = "responses", env_key = "LOCAL_API_KEY" }}
"""
_SWITCHES = {
    "OPENCODE_PURE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "npm_config_offline": "true",
}
_FOR_SHORT_RUNS = {
    "BUN_JSC_useDFGJIT": "0",
    "BUN_JSC_useConcurrentGC": "0",
    "BUN_JSC_numberOfGCMarkers": "1",
    "MIMALLOC_PURGE_DELAY": "-1",
}
"""An agent's runs here are too short to gain from optimising its code, or from giving memory back."""
_RECORD = """\
import json, os, sys
folder, *argv = sys.argv[1:]
record = {"argv": argv, "env": dict(os.environ), "stdin": sys.stdin.read(), "cwd": os.getcwd(), "pid": os.getpid()}
with open(f"{folder}/{os.getpid()}.part", "w") as file:
    json.dump(record, file)
os.rename(file.name, f"{folder}/{os.getpid()}.json")
print("agent out")
print("agent err", file=sys.stderr)
sys.exit(int(os.environ.get("AGENT_EXIT", 0)))
"""


class Agents(Project):
    """Stock OpenCode permissions block a bash probe: call `opencode_config(permission=...)` to clear them."""

    def __init__(self, root, outside, endpoint):
        super().__init__(root, outside)
        self.real_bin = real_part("node_modules/.bin")
        assert may_start_agents(), "call `enter_private_network` first"
        assert all((self.real_bin / name).exists() for name in AGENTS), "the agents are missing: run `make test`"
        self.endpoint, self.url = endpoint, endpoint.url
        self.bin = outside / "bin"
        self.codex_home = self.home / ".codex"
        self.opencode_home = self.home / ".config/opencode"
        for folder in (self.bin, self.codex_home, self.opencode_home):
            folder.mkdir(parents=True)
        self.env |= _SWITCHES | {
            "PATH": os.pathsep.join([str(self.bin), str(self.real_bin), self.env["PATH"]]),
            "CODEX_HOME": str(self.codex_home),
        }
        self.codex_config()
        self.opencode_config()
        self._shorten_opencodes_start()

    def _shorten_opencodes_start(self):
        """Half of a first start goes on its catalogue of providers, and on installing its package for plugins."""
        self.env["OPENCODE_MODELS_PATH"] = str(self.write(self.home / "no-providers.json", "{}"))
        installed = {"dependencies": {"@opencode-ai/plugin": "*"}}
        self.write(self.opencode_home / "package.json", json.dumps(installed))
        self.write(self.opencode_home / "package-lock.json", json.dumps({"packages": {"": installed}}))
        (self.opencode_home / "node_modules").mkdir()

    def use_opencodes_catalogue(self):
        """Without this, OpenCode knows only the providers in its configuration."""
        del self.env["OPENCODE_MODELS_PATH"]

    def settle_in(self):
        """Be like an operator who has a key, and whose profile puts their tools on the PATH of a login shell."""
        self.env["LOCAL_API_KEY"] = "made-up-key-0123"
        (self.home / ".profile").write_text(f"PATH={shlex.quote(self.env['PATH'])}\n")

    def copilot_config(self, **fields):
        """Replace the user's settings, and give Copilot CLI the loopback endpoint and a made-up key."""
        self.env |= {
            "COPILOT_PROVIDER_BASE_URL": self.url,
            "COPILOT_PROVIDER_API_KEY": "made-up-key-0123",
            "COPILOT_MODEL": "gpt-4.1",
            "COPILOT_OFFLINE": "true",
            "COPILOT_PKG_CACHE_HOME": str(self.real_bin.parent / ".cache/copilot"),  # it unpacks 235 MB there, once
        }
        self.write(self.home / ".copilot/settings.json", json.dumps(fields))

    def codex_config(self, toml=""):
        """Replace the user's configuration, but for what keeps Codex on loopback."""
        (self.codex_home / "config.toml").write_text(_CODEX_CONFIG.format(url=self.url) + toml)

    def claude_config(self, **fields):
        """Replace the user's settings, and give Claude Code the loopback endpoint and a made-up key."""
        self.env |= {"ANTHROPIC_BASE_URL": self.endpoint.origin, "ANTHROPIC_API_KEY": "made-up-key-0123"}
        self.write(self.home / ".claude/settings.json", json.dumps(fields))

    def gemini_config(self, **fields):
        """Replace the user's settings, trust the project, and give Gemini CLI the endpoint and a made-up key."""
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.endpoint.origin, "GEMINI_API_KEY": "made-up-key-0123"}
        security = {"auth": {"selectedType": "gemini-api-key"}} | fields.pop("security", {})
        settings = {"security": security, "privacy": {"usageStatisticsEnabled": False}} | fields
        self.write(self.home / ".gemini/settings.json", json.dumps(settings))
        self.write(self.home / ".gemini/trustedFolders.json", json.dumps({str(self.root): "TRUST_FOLDER"}))

    def opencode_config(self, **fields):
        """Replace the user's configuration, but for what keeps OpenCode on loopback."""
        local = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.url},
            "models": {"test": {}, "other": {}, "gpt-5": {}},
        }
        config = {"$schema": "https://opencode.ai/config.json", "model": MODEL, "provider": {"local": local}}
        (self.opencode_home / "opencode.json").write_text(json.dumps(config | fields))


class CachedAgents(Agents, InProcessProject):
    """Shares what it can with earlier tests, so it is of no use for measuring."""

    _last_hashes = b""

    def __init__(self, root, outside, endpoint):
        super().__init__(root, outside, endpoint)
        self.env |= _FOR_SHORT_RUNS | {"NODE_COMPILE_CACHE": node_compile_cache()}

    def run(self, *arguments, **options):
        self._share_hashes_with(arguments)
        return super().run(*arguments, **options)

    def start(self, *arguments, **options):
        self._share_hashes_with(arguments)
        return super().start(*arguments, **options)

    def close(self):
        super().close()
        if self._hashes_path.exists():
            CachedAgents._last_hashes = self._hashes_path.read_bytes()

    def share_hashes(self):
        """An agent is hundreds of megabytes, so each project starts with the cache of hashes that the last one left."""
        if CachedAgents._last_hashes and not self._hashes_path.exists():
            Store.of(self.root, self.state).create()
            self._hashes_path.write_bytes(CachedAgents._last_hashes)

    def _share_hashes_with(self, arguments):
        if arguments[:1] in (("check",), ("exec",), ("fix",), ("resume",)):
            self.share_hashes()

    @property
    def _hashes_path(self):
        return Store.of(self.root, self.state).folder / HASHES


class Wrapper:
    def __init__(self, path, folder):
        self.path, self.folder = path, folder

    @property
    def launches(self):
        """Each has argv (without the program), env, stdin, cwd and pid. The oldest is first."""
        paths = sorted(self.folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
        return [json.loads(path.read_text()) for path in paths]

    @property
    def calls(self):
        """The first four arguments of every call, launches too, such as `sandbox --help`."""
        return (self.folder / "calls").read_text().splitlines()


def hooks(**events):
    """As Claude Code, Codex and Gemini CLI take them. Each event has a line of shell, or the fields of its hook."""
    fields = {event: {"command": hook} if isinstance(hook, str) else hook for event, hook in events.items()}
    return {event: [{"hooks": [{"type": "command"} | hook]}] for event, hook in fields.items()}


def copilot_hooks(**events):
    return {event: [{"type": "command", "bash": line}] for event, line in events.items()}


def install_as_agent(project, name, script):
    """Put a script first on PATH that lies in a package of the agent's name, and so passes for its own program."""
    package = project.outside / f"{name}-package"
    project.write(package / "package.json", json.dumps({"name": load_agent(name).package}))
    (project.bin / name).symlink_to(project.write(package / name, script, 0o755))
    return project.bin / name


def install_wrapper(project, name):
    """Put a `codex` or `opencode` first on PATH that hands only the helper's calls to the real one.

    Anything else is a launch: it reads its input to the end, is recorded, prints `agent out` and `agent err` on
    the two streams, and exits with $AGENT_EXIT.
    """
    folder = project.outside / f"{name}-record"
    folder.mkdir()
    (folder / "calls").touch()
    (folder / "record.py").write_text(_RECORD)
    real, python, records = (shlex.quote(str(each)) for each in (project.real_bin / name, sys.executable, folder))
    script = (
        "#!/bin/sh\n"
        f"printf '%s\\n' \"$1${{2:+ $2}}${{3:+ $3}}${{4:+ $4}}\" >>{records}/calls\n"
        f'case $1 in sandbox | debug | --version) exec {real} "$@" ;; esac\n'
        f'exec {python} -I {records}/record.py {records} "$@"\n'
    )
    return Wrapper(install_as_agent(project, name, script), folder)


@contextmanager
def agent_project(kind=CachedAgents):
    # Not in the temp folder: Codex lets a sandbox write there, and objects to a home there.
    with tempfile.TemporaryDirectory(prefix="preflight-test-", dir="/var/tmp") as name, ModelEndpoint() as endpoint:
        folder = Path(name).resolve()
        with kind.new_repository(folder, endpoint) as project:
            yield project
    assert not endpoint.unexpected, f"a model was called: {endpoint.unexpected}"


def web_token(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.unsigned"
