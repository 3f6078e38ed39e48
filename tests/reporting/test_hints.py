"""Each hint, from the real failure. The one for a sandbox that does not start is among Codex's tests."""

import hashlib
import json
import socket
import sys
import venv

import pytest

from tests.support.projects import check, shell
from tests.support.reports import advice
from tests.support.visual_task import link_playwright
from tests.support.workers import BIND, NETWORK, check_with, in_worker, python_in_worker

WRITING = "codex exec -s workspace-write"


@pytest.fixture
def shop(agents):
    agents.env["LOCAL_API_KEY"] = "made-up"
    return agents


def hints(outcome):
    """By check. All of them must have failed, or an empty hint would show nothing."""
    assert {entry["status"] for entry in outcome.report["checks"]} == {"BLOCKED"}, outcome
    return {entry["id"]: advice(entry) for entry in outcome.report["checks"]}


def python(name, code):
    return check(name, "{python}", "-c", code)


def make_venv(project):
    venv.create(project.root / ".venv", symlinks=True)
    project.write(".gitignore", ".venv\n")
    return next(project.root.glob(".venv/lib/*/site-packages"))


def test_the_read_only_sandbox(shop):
    shop.manifest(in_worker("write", "touch out"), python_in_worker("temp", "import tempfile; tempfile.mkdtemp()"))
    assert all("--sandbox workspace-write" in hint for hint in hints(check_with(shop, "codex exec")).values())


def test_a_cache_in_the_home_folder(shop):
    shop.manifest(
        python_in_worker("python", "import os; os.mkdir(os.path.expanduser('~/.tool'))"),
        in_worker("shell", "mkdir ~/.tool"),
    )
    for hint in hints(check_with(shop, WRITING)).values():
        assert f"keeps {shop.home}/.tool read-only" in hint


def test_a_write_outside_the_project_and_its_fix(shop):
    (shared := shop.outside / "shared").mkdir()
    shop.manifest(in_worker("outside", f"touch {shared}/out"), in_worker("git", f"touch {shop.root}/.git/out"))
    assert all("--add-dir DIR" in hint for hint in hints(check_with(shop, WRITING)).values())
    assert check_with(shop, f"{WRITING} --add-dir {shared} --add-dir .git").code == 0


def test_a_folder_that_codex_protects_and_its_fix(shop):
    shop.write(".gitignore", ".agents\n")
    shop.manifest(in_worker("skill", "touch .agents/made", copy=False))
    hint = hints(check_with(shop, WRITING))["skill"]
    assert "protects the project's .agents" in hint and "create that very folder" in hint
    (shop.root / ".agents").mkdir(exist_ok=True)
    assert "`--add-dir .agents`" in hint and check_with(shop, f"{WRITING} --add-dir .agents").code == 0


def test_sockets_but_only_where_they_are_denied(shop):
    shop.manifest(python_in_worker("port", BIND))
    assert NETWORK in hints(check_with(shop, WRITING))["port"]
    shop.manifest(in_worker("other", "echo 'bind: Operation not permitted'; exit 1"))
    hint = hints(check_with(shop, f"{WRITING} {NETWORK}"))["other"]
    assert hint.startswith("No known cause.") and "sockets" not in hint


def test_staging_in_a_linked_worktree_needs_both_of_gits_folders(shop):
    shop.manifest(check("stage", "git", "add", "-A", execution="worker"))
    shop.commit()
    shop.git("worktree", "add", "-q", "../task")
    common, own = shop.root / ".git", shop.root / ".git/worktrees/task"
    shop.root = shop.root.with_name("task")
    shop.write("new.txt", "new")
    flags = f"--add-dir {common} --add-dir {own}"
    for opened in ("", f"--add-dir {common}", f"--add-dir {own}"):
        hint = hints(check_with(shop, f"{WRITING} {opened}"))["stage"]
        assert f"`{flags}`" in hint and "hook" in hint
    assert check_with(shop, f"{WRITING} {flags}").code == 0


@pytest.mark.parametrize("probe", ["helper", "rehearsal"])
def test_with_no_known_cause_it_says_what_the_sandbox_denies(shop, probe):
    late = "case $PWD in */.preflight/*) absent;; *) exit 1;; esac"
    shop.manifest(in_worker("mute", "exit 3"), in_worker("late", late.replace("absent", "mkdir ~/.tool")))
    found = hints(check_with(shop, WRITING, probe=probe))
    assert "Codex's sandbox denies sockets and any write to .git" in found["mute"]
    assert "`preflight fix mute`" in found["mute"]
    assert "read-only" in found["late"] and "No known cause" not in found["late"]


def test_what_a_clean_checkout_lacks(project):
    project.write(".gitignore", "local.py\ndata.csv\n*.flag\n")
    for name in ("local.py", "data.csv", "on.flag"):
        project.write(name)
    project.manifest(python("module", "import local"), shell("file", "cat data.csv"), shell("quiet", "test -e *.flag"))
    found = hints(project.check())
    assert "git add -f local.py" in found["module"]
    assert "git add -f data.csv" in found["file"]
    assert "git status --ignored" in found["quiet"] and "`copy: false`" in found["quiet"]


def test_what_depends_on_the_workspaces_path(project):
    project.write(".gitignore", "*.sock\n")
    project.write("stale.sock")
    project.write(".envrc")
    project.output("direnv", "allow")
    name = "s" * (100 - len(f"{project.root}/.sock"))
    bind = f"import os, socket; socket.socket(socket.AF_UNIX).bind(os.path.abspath('{name}.sock'))  # not stale.sock"
    project.manifest(python("socket", bind), check("direnv", "direnv", "exec", ".", "true"))
    found = hints(project.check())
    assert "108 bytes" in found["socket"] and "direnv trusts" in found["direnv"]
    assert all("`copy: false`" in hint and "ignore" not in hint for hint in found.values())


def test_a_withheld_secret(project):
    project.manifest(*(python(name, f"import os; os.environ['{name}']") for name in ("GH_TOKEN", "UNSET_TOKEN")))
    found = hints(project.check(env={"GH_TOKEN": "4f9a1c"}))
    assert "pass_env: [GH_TOKEN]" in found["GH_TOKEN"]
    assert found["UNSET_TOKEN"] == ""


def browser_hint(project, line=f"{WRITING} {NETWORK}", **fields):
    setup = {
        "viewport": {"width": 200, "height": 100, "device_scale_factor": 1},
        "canvas": {"alpha": "preserve", "background": None},
    }
    ready = {"id": "loaded", "selector": "p", "attribute": "id", "equals": "list"}
    config = setup | {"fixture": "fixture.cjs", "fonts": [{"family": "Inter", "path": "a.woff2"}], "ready": [ready]}
    project.write("browser.json", json.dumps(config | fields))
    project.write("fixture.cjs", "exports.setup = exports.teardown = async () => {};")
    contract = setup | {"kind": "browser", "fonts": ["Inter"], "ready": ["loaded"]}
    argv = ["node", "{runtime}/autocode_preflight_browser.cjs", "browser.json"]
    project.manifest(check("browser", *argv, contract=contract, execution="worker"))
    project.write("a.woff2", "never loaded")
    assert project.run("pin", "browser.json", "fixture.cjs", "a.woff2").code == 0
    return hints(check_with(project, line))["browser"]


def install_playwright(project):
    project.write(".gitignore", "node_modules\n")
    link_playwright(project)


def test_playwright_is_missing(shop):
    assert "npm install --save-dev playwright" in browser_hint(shop)


@pytest.mark.parametrize(("line", "expected"), [("codex exec", "refuses every write"), (WRITING, NETWORK)])
def test_a_browser_that_the_sandbox_stops(shop, line, expected):
    install_playwright(shop)
    assert expected in browser_hint(shop, line)


@pytest.mark.parametrize("executable", ["no-such-browser", "/no/such/browser"])
def test_the_browser_is_missing(shop, executable):
    install_playwright(shop)
    assert "The browser is not installed" in browser_hint(shop, executable=executable)


def test_a_python_package_but_not_a_wrong_name_inside_one(project):
    make_venv(project)
    project.write("shop/__init__.py")
    project.manifest(
        python("import", "import absent.part"),
        check("module", "{python}", "-m", "absent"),
        python("own", "import shop.absent"),
        python("installed", "import json.absent"),
        check("elsewhere", sys.executable, "-c", "import absent"),
    )
    found = hints(project.check())
    assert "absent is not installed for .venv/bin/python" in found["import"]
    assert found["module"] == found["import"]
    assert (found["own"], found["installed"], found["elsewhere"]) == ("", "", "")


def test_a_worker_does_not_activate_the_virtual_environment(shop):
    (make_venv(shop) / "shoplib.py").touch()
    shop.write(".venv/bin/shop-tool", "#!/bin/sh\n", 0o755)
    shop.manifest(
        in_worker("program", "shop-tool"), check("module", "python3", "-c", "import shoplib", execution="worker")
    )
    assert all("does not activate" in hint for hint in hints(check_with(shop, "codex exec")).values())


def test_a_src_layout_and_its_fix(shop):
    shop.write("src/shop/__init__.py")
    shop.manifest(python_in_worker("import", "import shop"))
    assert "env: {PYTHONPATH: src}" in hints(check_with(shop, "codex exec"))["import"]
    shop.settings(workers={"builder": {"phase": "build", "command": ["codex", "exec"], "env": {"PYTHONPATH": "src"}}})
    assert shop.check("--approve").code == 0


def test_a_node_package_but_not_a_file(project):
    project.manifest(check("package", "node", "-e", "require('absent')"), check("file", "node", "-e", "require('./a')"))
    found = hints(project.check())
    assert "The Node package absent is not installed" in found["package"]
    assert found["file"] == ""


@pytest.mark.parametrize("execution", ["runner", "worker"])
def test_a_program_that_does_not_start(shop, execution):
    shop.write("plain.sh", "#!/bin/sh\n")
    shop.write("crlf.sh", "#!/bin/sh\r\n", 0o755)
    (shop.root / "folder").mkdir()
    commands = {
        "missing": ["absent"],
        "in-bash": ["bash", "-c", "absent"],
        "mode": ["./plain.sh"],
        "interpreter": ["./crlf.sh"],
        "folder": ["./folder"],
        "prose": ["sh", "-c", "echo 'GET /cart: not found'; echo 'user: not found'; exit 1"],
    }
    shop.manifest(*(check(name, *argv, execution=execution) for name, argv in commands.items()))
    found = hints(check_with(shop, "codex exec"))
    assert "absent is not installed, or not on the probe's PATH" in found["missing"]
    assert found["in-bash"] == found["missing"]
    assert "chmod +x ./plain.sh" in found["mode"]
    assert "names /bin/sh\\r, which does not exist" in found["interpreter"]
    for name in ("folder", "prose"):
        assert found[name].startswith("No known cause.") if execution == "worker" else found[name] == ""


def test_a_port_in_use(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.manifest(python("port", f"import socket; socket.socket().bind({server.getsockname()})"))
        assert "Another process has the port" in hints(project.check())["port"]


def test_a_silent_timeout_but_not_one_with_output(project):
    project.manifest(
        shell("silent", "sleep 300", timeout_seconds=1), shell("busy", "echo 1; sleep 300", timeout_seconds=2)
    )
    found = hints(project.check())
    assert "It printed nothing" in found["silent"]
    assert found["busy"] == ""


def test_the_runner_gets_no_advice_about_a_sandbox(project):
    project.manifest(
        shell("disk", "echo \"Read-only file system: '/.cache'; socket: Operation not permitted\"; exit 1")
    )
    assert hints(project.check()) == {"disk": ""}


@pytest.mark.parametrize(
    ("content", "mode", "expected"),
    [
        ("a\r\nb\r\n", 0o644, ["Save it with LF"]),
        ("a\nb\n", 0o755, ["chmod 0644 input.txt"]),
        ("a\r\nc\r\n", 0o755, []),
    ],
)
def test_an_input_that_nearly_matches(project, content, mode, expected):
    project.write("input.txt", content, mode)
    pin = {"path": "input.txt", "type": "file", "mode": "0644", "size": 4}
    project.manifest(check("ok", "true"), inputs=[pin | {"sha256": hashlib.sha256(b"a\nb\n").hexdigest()}])
    gate = project.check().gate("inputs")
    assert (gate["status"], len(gate["hints"])) == ("BLOCKED", len(expected))
    assert all(text in hint for text, hint in zip(expected, gate["hints"], strict=True))


def test_a_huge_word_in_the_output_hides_no_hint(project):
    project.manifest(python("minified", "print('x' * 60_000); import no_such_package"))
    assert "no_such_package is not installed" in hints(project.check())["minified"]
