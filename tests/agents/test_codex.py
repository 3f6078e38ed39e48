import pytest

from tests.support.agents import install_as_agent, install_wrapper
from tests.support.projects import Project, check
from tests.support.reports import log_of, verdicts
from tests.support.workers import BIND, NETWORK, check_with_helper, in_worker, python_in_worker, role

WRITING = "codex exec -s workspace-write"
BOTH = {status: {"workspace": status, "copy": status} for status in ("READY", "BLOCKED")}


def test_a_write_needs_a_sandbox_that_allows_it(agents):
    agents.write(".gitignore", "out\n")
    agents.manifest(check("runner", "touch", "out"), check("worker", "touch", "out", execution="worker"))
    blocked = check_with_helper(agents, "codex exec -s read-only")
    assert (blocked.code, verdicts(blocked["runner"]), verdicts(blocked["worker"])) == (1, *BOTH.values())
    ready = check_with_helper(agents, f"{WRITING} -m gpt-5")
    assert (ready.code, verdicts(ready["worker"])) == (0, BOTH["READY"])
    [worker] = ready.report["workers"]
    assert worker | {"withheld": None} == {
        "role": "builder",
        "provider": "codex",
        "probe": "helper",
        "model": "gpt-5",
        "sandbox": "workspace-write",
        "permissions_checked": True,
        "sandbox_attested": True,
        "withheld": None,
        "given": None,
    }


def test_a_port_needs_a_launch_with_network(agents):
    agents.manifest(python_in_worker("port", BIND))
    assert verdicts(check_with_helper(agents, WRITING)["port"]) == BOTH["BLOCKED"]
    assert verdicts(check_with_helper(agents, f"{WRITING} {NETWORK}")["port"]) == BOTH["READY"]


def test_full_access_attests_no_sandbox(agents):
    agents.manifest(in_worker("ok", "true"))
    [worker] = check_with_helper(agents, "codex exec -s danger-full-access").report["workers"]
    assert (worker["permissions_checked"], worker["sandbox_attested"]) == (True, False)


def test_each_worker_of_a_phase_must_pass(agents):
    agents.manifest(in_worker("write", "test -w ."))
    agents.settings(probe="helper", workers={"reader": role("codex exec"), "writer": role(WRITING)})
    outcome = agents.check()
    assert outcome.code == 1
    assert {(p["role"], p["status"]) for p in outcome["write"]["probes"]} == {
        ("reader", "BLOCKED"),
        ("writer", "READY"),
    }


def test_endings_and_output_are_the_commands_own(agents):
    agents.manifest(
        in_worker("thirteen", "echo out; echo err >&2; exit 13"),
        in_worker("signal", "kill -TERM $$"),
        check("missing", "no-such-program", execution="worker"),
        in_worker("imitation", "echo 'bwrap: no permissions' >&2; exit 1"),
    )
    outcome = check_with_helper(agents, "codex exec")
    codes = {entry["id"]: entry["probes"][0]["exit_code"] for entry in outcome.report["checks"]}
    assert codes == {"thirteen": 13, "signal": 143, "missing": 127, "imitation": 1}
    assert log_of(outcome["thirteen"]) == "out\nerr\n"
    assert outcome["imitation"]["reason"].startswith("exit 1")


def test_a_project_in_a_subfolder_with_a_space(agents):
    app = Project(agents.root / "packages/my app", agents.outside)
    app.env = agents.env
    app.write("here")
    app.manifest(in_worker("place", "test -f here && test -w . && git rev-parse --show-prefix"))
    outcome = check_with_helper(app, WRITING)
    assert outcome.code == 0, outcome
    assert sorted(path.name for path in app.root.iterdir()) == [".preflight", "here", "qualification"]


def test_a_worker_that_was_refused_loses_its_earlier_ready(agents):
    broken = agents.outside / "broken"
    agents.write(
        agents.bin / "codex", f'#!/bin/sh\ntest ! -e {broken} && exec {agents.real_bin / "codex"} "$@"\n', 0o755
    )
    agents.manifest(in_worker("ok", "true", reuse=True))
    assert check_with_helper(agents, "codex exec").code == 0
    broken.touch()
    assert [agents.check(*flags).code for flags in ([], ["--force"], [])] == [0, 1, 1]


def test_a_sandbox_that_does_not_start_is_not_a_failed_check(agents):
    """Inside a user namespace that may have no children, as on a host that has them switched off."""
    agents.manifest(in_worker("ok", "echo ran"))
    inner = 'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --bounding-set=-all --inh-caps=-all "$0" "$@"'
    script = f"#!/bin/sh\nexec unshare -Ur sh -c '{inner}' {agents.real_bin / 'codex'} \"$@\"\n"
    install_as_agent(agents, "codex", script)
    outcome = check_with_helper(agents, "codex exec")
    entry = outcome["ok"]
    assert outcome.code == 1
    assert entry["reason"].startswith("the Codex sandbox did not start: bwrap:"), entry
    assert entry["probes"][0]["exit_code"] is None
    assert "ran" not in log_of(entry).split()
    assert "user namespaces" in entry["hints"][0]
    assert not outcome.report["workers"][0]["sandbox_attested"]


def test_the_call_budget(agents):
    codex = install_wrapper(agents, "codex")
    agents.manifest(in_worker("one", "true", reuse=True), in_worker("two", "true", reuse=True))
    assert check_with_helper(agents, WRITING).code == 0
    assert codex.calls == ["sandbox --help", *["sandbox -c sandbox_mode=workspace-write --"] * 4]
    assert agents.check().code == 0
    assert len(codex.calls) == 5


def test_what_ends_reuse(agents):
    wrapper = install_wrapper(agents, "codex").path
    agents.manifest(in_worker("ok", "true", reuse=True))
    line = f"{WRITING} -m one"

    def is_reused(line, **options):
        outcome = check_with_helper(agents, line, **options)
        assert outcome.code == 0, outcome
        return outcome["ok"]["reused"]

    assert not is_reused(line)
    assert is_reused(f"{line} --json -o last.txt 'Another prompt'")
    assert not is_reused(f"{WRITING} -m two")
    assert not is_reused(f"{line} {NETWORK}")
    assert not is_reused(line, env={"NODE_ENV": "test"})
    agents.codex_config("[sandbox_workspace_write]\nexclude_slash_tmp = true\n")
    assert not is_reused(line)
    wrapper.write_text(wrapper.read_text() + "# upgraded\n")
    assert not is_reused(line)
    assert is_reused(line)


def test_an_environment_policy_applies_to_probes_but_spares_the_python_variables(agents):
    agents.codex_config('[shell_environment_policy]\ninherit = "core"\n')
    agents.manifest(in_worker("env", 'test -z "$SHOP" && test "$PYTHONUNBUFFERED$PYTHONDONTWRITEBYTECODE" = 11'))
    assert check_with_helper(agents, "codex exec", env={"SHOP": "1"}).code == 0


@pytest.mark.parametrize("flag", ["--remote", "--worktree", "--ignore-user-config", "--brand-new"])
def test_a_flag_that_cannot_be_reproduced_blocks_before_any_call(agents, flag):
    codex = install_wrapper(agents, "codex")
    agents.manifest(in_worker("ok", "true"))
    outcome = check_with_helper(agents, f"codex exec {flag}")
    assert (outcome.code, codex.calls) == (1, [])
    assert flag in outcome.gate("worker")["reason"]
    assert not any(worker["permissions_checked"] for worker in outcome.report["workers"])


def test_codex_under_another_name(agents):
    agents.write(agents.bin / "my-agent", f'#!/bin/sh\nexec {agents.real_bin / "codex"} "$@"\n', 0o755)
    agents.manifest(in_worker("ok", "true"))
    assert "command provider" in check_with_helper(agents, "my-agent exec").gate("worker")["reason"]
    assert check_with_helper(agents, "my-agent exec", provider="codex").code == 0


def test_another_program_is_never_handed_a_probe(agents):
    calls = agents.outside / "calls"
    agents.write(agents.bin / "other", f'#!/bin/sh\necho "$@" >>{calls}\necho "Usage: other [PROMPT]"\n', 0o755)
    agents.manifest(in_worker("ok", "true"))
    assert (
        "other did not start the builder worker's agent"
        in check_with_helper(agents, "other exec", provider="codex").gate("worker")["reason"]
    )
    assert calls.read_text() == "sandbox --help\n"


def test_a_release_with_another_sandbox_command_is_too_old(agents):
    """This is the usage of release 0.125."""
    usage = "Usage: codex sandbox [OPTIONS] <COMMAND>\n\nCommands:\n  macos  Seatbelt\n  linux  Landlock\n"
    install_as_agent(agents, "codex", f"#!/bin/sh\necho '{usage}'\n")
    agents.manifest(in_worker("ok", "true"))
    gate = check_with_helper(agents, WRITING).gate("worker")
    assert (gate["reason"], gate["recovery"]) == (
        "this Codex is too old: Preflight needs 0.135 or later",
        "Update Codex.",
    )


def test_a_probe_goes_through_the_login_shell_whose_files_bind_it(agents):
    agents.write_etc("profile", "export PATH=/usr/bin:/bin; echo Welcome\n")
    agents.write(agents.bin / "tool", "#!/bin/sh\necho ran\n", 0o755)
    agents.manifest(check("tool", "tool", execution="worker"))
    assert "allow_login_shell=false" in str(check_with_helper(agents, WRITING)["tool"]["hints"])
    assert check_with_helper(agents, f"{WRITING} -c allow_login_shell=false").code == 0
    assert check_with_helper(agents, f"{WRITING} -c shell_environment_policy.set.PATH={agents.bin}").code == 0
    agents.write(agents.home / ".bashrc", f"PATH={agents.bin}:$PATH\n")
    assert log_of(check_with_helper(agents, WRITING)["tool"]) == "ran\n"
    agents.write(agents.home / ".bashrc")
    assert agents.check().code == 1


def test_an_untrusted_project_blocks_unless_the_launch_never_asks(agents):
    agents.codex_config(f'[projects."{agents.root}"]\ntrust_level = "untrusted"\n')
    agents.manifest(in_worker("ok", "true"))
    assert "marked `untrusted`" in check_with_helper(agents, WRITING).gate("worker")["reason"]
    assert check_with_helper(agents, f"{WRITING} -c approval_policy=never").code == 0


def test_flags_that_exec_rejects_block_in_its_own_words(agents):
    agents.manifest(in_worker("ok", "true"))
    assert check_with_helper(agents, WRITING).code == 0
    for flags, words in {
        "--search": "unexpected argument '--search'",
        "--full-auto": "unexpected argument '--full-auto'",
        "--approve-for-me": "cannot be used with",
        "-s read-only": "multiple times",
    }.items():
        assert words in check_with_helper(agents, f"{WRITING} {flags}").gate("worker")["reason"]
    assert check_with_helper(agents, "codex -a never --search exec 'a prompt'").code == 0
