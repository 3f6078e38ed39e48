import json
import os
import re
import shutil
import venv

import pytest

from tests.differential.harness import Driver, Row, after, assert_agreement
from tests.support.agents import web_token
from tests.support.endpoint import Call
from tests.support.projects import wait_for


class Codex(Driver):
    title = "Codex"

    def prepare(self, project):
        self._project = project
        project.env |= {"LOCAL_API_KEY": "made-up-key-0123", "SHLVL": "1"}
        project.write(".gitignore", "made\n.venv\n")

    def script(self, command, row):
        if not re.search("shell_snapshot|allow_login_shell", row.launch):  # A model takes longer than the snapshot.
            wait_for(lambda: any(self._project.codex_home.glob("shell_snapshots/*.sh")))
        answer = yield Call("exec_command", {"cmd": command})
        while running := re.search(r"running with session ID (\d+)", answer.text):
            answer = yield Call("write_stdin", {"session_id": int(running[1]), "chars": ""})

    def succeeded(self, launch, row):
        """A real provider would have refused a request without a key."""
        has_key = "--oss" in row.launch or any("authorization" in r.headers for r in self._project.endpoint.requests)
        return has_key and any("Process exited with code 0\n" in answer.text for answer in launch.answers)


DRIVER = Codex()
WRITER = "codex exec -s workspace-write"
WRITE_OUTSIDE = "touch @HOME@/made"
TOOL = {"~/tools/tool": "#!/bin/sh\n"}
ADD_TOOL = 'export PATH="$HOME/tools:$PATH"\n'
RESET_PATH = {"/etc/profile": "export PATH=/usr/bin:/bin\n"}


def config(toml):
    return lambda project: project.codex_config(toml.replace("@ROOT@", str(project.root)))


def built_in_provider(project):
    (project.codex_home / "config.toml").write_text(
        f'openai_base_url = "{project.url}"\nchatgpt_base_url = "{project.url}/account"\n'
        "analytics.enabled = false\nfeatures.enable_request_compression = false\n"
    )
    project.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{project.url}/refresh"


def saved_login(expiry):
    claims = {"exp": expiry, "https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "a"}}
    token = web_token(**claims)
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "a"}
    return {"~/.codex/auth.json": json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})}


def tools_on_path(project):
    project.env["PATH"] = f"{project.home}/tools:{project.env['PATH']}"


def activated_environment(project):
    folder = project.root / ".venv"
    venv.create(folder, symlinks=True)
    project.env |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{project.env['PATH']}"}


def login_shell(name):
    return {"/etc/passwd": f"me:x:{os.getuid()}:{os.getgid()}::@HOME@:{shutil.which(name)}\n"}


def rule(program, decision):
    return {"~/.codex/rules/default.rules": f'prefix_rule(pattern = ["{program}"], decision = "{decision}")'}


def hook(matcher, command, event="PreToolUse"):
    hooks = {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}
    return {"~/.codex/hooks.json": json.dumps({"hooks": hooks})}


def script_around(line, shell="sh"):
    return {"../outside/bin/codex": f"#!/bin/{shell}\nexec '@BIN@/codex' {line}\n"}


UNTRUSTED = config('[projects."@ROOT@"]\ntrust_level = "untrusted"\n')
IN_ENVIRONMENT = "python3 -c 'import sys; sys.exit(not sys.prefix.endswith(\"shop/.venv\"))'"

SANDBOXES = [
    Row("read-only, reading", "codex exec -s read-only", "cat .gitignore"),
    Row("read-only, writing", "codex exec -s read-only", "touch made", works=False, says="read-only sandbox"),
    Row("workspace-write, writing", WRITER, "touch made"),
    Row("workspace-write, writing outside", WRITER, WRITE_OUTSIDE, works=False, says="--add-dir"),
    Row("full access, writing outside", "codex exec -s danger-full-access", WRITE_OUTSIDE),
]
SHELLS = [
    Row(
        "a tool lost to /etc/profile",
        WRITER,
        "tool",
        works=False,
        files=TOOL | RESET_PATH,
        prepare=tools_on_path,
        says="allow_login_shell=false",
    ),
    Row(
        "no login shell", f"{WRITER} -c allow_login_shell=false", "tool", files=TOOL | RESET_PATH, prepare=tools_on_path
    ),
    Row("a tool added by ~/.profile", WRITER, "tool", files=TOOL | {"~/.profile": ADD_TOOL}),
    Row("a tool added by a slow ~/.bashrc", WRITER, "tool", files=TOOL | {"~/.bashrc": f"sleep 0.5\n{ADD_TOOL}"}),
    Row("a tool added by ~/.zshrc", WRITER, "tool", files=TOOL | login_shell("zsh") | {"~/.zshrc": ADD_TOOL}),
    Row(
        "an activated environment", WRITER, IN_ENVIRONMENT, works=False, files=RESET_PATH, prepare=activated_environment
    ),
    Row("sh as the login shell", WRITER, files=login_shell("sh"), deliberate="It reads no hook.", says="chsh"),
    Row(
        "a start-up file that changes the folder",
        f"{WRITER} --disable shell_snapshot",
        "test -f .gitignore",
        works=False,
        files={"~/.profile": "cd /usr\n"},
        says="leaves the project's folder",
    ),
    Row("no shell tool", f"{WRITER} --disable shell_tool", works=False, says="features.shell_tool"),
]
APPROVALS = [
    Row("untrusted", WRITER, works=False, prepare=UNTRUSTED, says="trust_level"),
    Row("untrusted, never asking", f"{WRITER} -c approval_policy=never", prepare=UNTRUSTED),
    Row("rm -rf", WRITER, "rm -rf made", works=False, says="into a script"),
    Row("a forbidden rule", WRITER, "git status", works=False, files=rule("git", "forbidden"), says="`forbidden` rule"),
    Row("a prompt rule", WRITER, "git status", works=False, files=rule("git", "prompt"), says="`prompt` rule"),
    Row("an allow rule", WRITER, WRITE_OUTSIDE, files=rule("touch", "allow")),
    Row(
        "a denying hook",
        f"{WRITER} --dangerously-bypass-hook-trust",
        works=False,
        files=hook("Bash", "echo not today >&2; exit 2"),
        says="hook: not today",
    ),
    Row("auto-review, not needed", "codex exec --approve-for-me", "touch made"),
    Row("auto-review, needed", "codex exec --approve-for-me", "rm -rf made", works=False, says="left it to a model"),
]
STARTS = [
    Row(
        "a required MCP server that fails",
        WRITER,
        works=False,
        prepare=config('[mcp_servers.broken]\ncommand = "false"\nrequired = true\n'),
        says="broken",
    ),
    Row("an optional MCP server that fails", WRITER, prepare=config('[mcp_servers."a.b"]\ncommand = "false"\n')),
    Row("--full-auto", "codex exec --full-auto", works=False, says="unexpected argument '--full-auto'"),
    Row("an undefined provider", f"{WRITER} -c model_provider=locl", works=False, says="does not define it"),
    Row("a last message in a missing folder", f"{WRITER} -o logs/last.txt", works=False, says="logs/last.txt"),
    Row("missing instructions", f"{WRITER} -c model_instructions_file=absent.md", works=False, says="absent.md"),
    Row("a last message", f"{WRITER} -o made"),
    Row("a missing schema", f"{WRITER} --output-schema absent.json", works=False, says="absent.json"),
    Row(
        "a script that drops its arguments",
        "./once",
        "touch made",
        files={"once": "#!/bin/sh\necho Task | codex exec -s read-only\n"},
        role={"provider": "codex"},
        works=False,
        says="read-only sandbox",
    ),
    Row(
        "a script that names the agent's path",
        "./once",
        files={"once": "#!/bin/sh\n@BIN@/codex exec Task\n"},
        role={"provider": "codex"},
        deliberate="The stand-in is never reached.",
        says="can't follow",
    ),
]
CREDENTIALS = [
    Row("no key", WRITER, works=False, env={"LOCAL_API_KEY": None}, says="LOCAL_API_KEY is not set"),
    Row("a key in .env", WRITER, env={"LOCAL_API_KEY": None}, files={"~/.codex/.env": "export LOCAL_API_KEY='k'\r\n"}),
    Row("CODEX_API_KEY", WRITER, prepare=built_in_provider, env={"CODEX_API_KEY": "made-up-key-4567"}),
    Row(
        "OPENAI_API_KEY, and CODEX_API_KEY in .env",
        WRITER,
        works=False,
        prepare=built_in_provider,
        env={"OPENAI_API_KEY": "made-up-key-4567"},
        files={"~/.codex/.env": "CODEX_API_KEY=k\n", "~/.codex/auth.json": "{}"},
        says="does not read OPENAI_API_KEY",
    ),
    Row(
        "a project's provider, which Codex ignores",
        WRITER,
        works=False,
        prepare=config('[projects."@ROOT@"]\ntrust_level = "trusted"\n[model_providers.free]\nname = "free"\n'),
        env={"LOCAL_API_KEY": None},
        files={".codex/config.toml": 'model_provider = "free"\n'},
        says="LOCAL_API_KEY is not set",
    ),
    Row("a saved login", WRITER, prepare=built_in_provider, files=saved_login(4_000_000_000)),
]
REDIRECTS = [
    Row("a proxy", WRITER, env={"HTTP_PROXY": "@ORIGIN@", "HTTPS_PROXY": "@ORIGIN@"}),
    Row(
        "a proxy and NO_PROXY in .env",
        WRITER,
        files={"~/.codex/.env": "HTTP_PROXY=@ORIGIN@\nNO_PROXY=localhost\n"},
        deliberate="The requests would go to the proxy.",
        says="Add 127.0.0.1",
    ),
    Row(
        "a managed provider",
        WRITER,
        files={"/etc/codex/managed_config.toml": 'model_provider = "local"'},
        deliberate="It overrides the redirect.",
        says="managed_config.toml overrides the `model_provider`",
    ),
    Row(
        "a managed store for a saved login",
        WRITER,
        files={"/etc/codex/managed_config.toml": 'cli_auth_credentials_store = "file"'} | saved_login(4_000_000_000),
        prepare=built_in_provider,
        deliberate="The login could not be hidden.",
        says="could use your login",
    ),
    Row(
        "--oss",
        f"{WRITER} --oss --local-provider local -m other",
        deliberate="It overrides the redirect.",
        says="--oss overrides",
    ),
    Row("a script that names the provider", WRITER, files=script_around('"$@" -c model_provider=local')),
]


def fill_the_window(project):
    (stored,) = project.codex_home.glob("sessions/**/*.jsonl")
    usage = '"reasoning_output_tokens":0,"total_tokens":2'
    stored.write_text(stored.read_text().replace(usage, '"reasoning_output_tokens":0,"total_tokens":900000'))


RESUME = "codex exec resume --last"
TRUSTED = config('[projects."@ROOT@"]\ntrust_level = "trusted"\n')
WRITING = config('sandbox_mode = "workspace-write"\n')
RESUMED = [
    Row("resume with no session", f"{WRITER} resume --last", "touch made"),
    Row(
        "resume with an unknown id",
        "codex exec resume 0cb916db-26aa-40f2-86b5-1ba81b225fd2",
        works=False,
        says="thread not loaded",
    ),
    Row("resume with a misplaced flag", f"{RESUME} -s workspace-write", works=False, says="unexpected argument"),
    Row(
        "resume, which loses workspace-write",
        RESUME,
        "touch made",
        prepare=after(WRITER),
        works=False,
        says="read-only sandbox",
    ),
    Row(
        "resume, which keeps read-only",
        RESUME,
        "touch made",
        prepare=after("codex exec -s read-only", then=WRITING),
        works=False,
        says="read-only sandbox",
    ),
    Row("resume, which keeps full access", RESUME, WRITE_OUTSIDE, prepare=after(WRITER, "codex exec --yolo")),
    Row(
        "resume, which keeps an added folder",
        f"{WRITER} resume --last",
        "touch ../outside/bin/made",
        prepare=after(f"{WRITER} --add-dir ../outside/bin"),
    ),
    Row(
        "resume, after a folder was added to the configuration",
        f"{WRITER} resume --last",
        "touch ../outside/bin/made",
        prepare=after(WRITER, then=config('sandbox_workspace_write.writable_roots = ["@ROOT@/../outside/bin"]\n')),
    ),
    Row(
        "resume, which keeps the reviewer",
        f"{WRITER} resume --last",
        "rm -rf made",
        prepare=after("codex exec --approve-for-me"),
        works=False,
        says="left it to a model",
    ),
    Row(
        "resume of a thread that must be summed up",
        RESUME,
        prepare=after(WRITER, then=fill_the_window),
    ),
]
INTERACTIVE = [
    Row(
        "an interactive start",
        "codex --no-daemon -a never",
        "touch made",
        prepare=TRUSTED,
        is_interactive=True,
        says="headless twin",
    ),
    Row(
        "an interactive start that asks",
        "codex --no-daemon",
        "git status",
        prepare=TRUSTED,
        files=rule("git", "prompt"),
        is_interactive=True,
        asks="Would you like to run",
        works=False,
        says="would stop and ask",
    ),
    Row(
        "an interactive start in a new folder",
        "codex --no-daemon",
        is_interactive=True,
        asks="Trust this folder?",
        works=False,
        says="would stop and ask whether you trust",
    ),
    Row(
        "an interactive start with a new hook",
        "codex --no-daemon",
        prepare=TRUSTED,
        files=hook("Bash", "true"),
        is_interactive=True,
        asks="Hooks need review",
        works=False,
        says="review its hooks",
    ),
]
ROWS = [*SANDBOXES, *SHELLS, *APPROVALS, *STARTS, *CREDENTIALS, *REDIRECTS, *RESUMED, *INTERACTIVE]


@pytest.mark.real_parts
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_rehearsal_agrees_with_the_real_launch(row):
    assert_agreement(DRIVER, row)
