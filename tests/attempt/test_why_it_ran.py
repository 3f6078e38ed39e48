from tests.support.workers import in_worker


def test_a_changed_worker_is_compared_with_its_own_role(agents):
    agents.settle_in()
    agents.manifest(in_worker("a", "true", copy=False))
    workers = {
        name: {"phase": "build", "command": ["codex", "exec"], "env": {name.upper(): "1"}}
        for name in ("first", "second")
    }
    agents.settings(workers=workers)
    assert agents.check().code == 0
    for worker in workers.values():
        worker["command"] += ["-s", "workspace-write"]
    agents.settings(workers=workers)
    reasons = agents.check("--approve")["a"]["ran_because"]
    assert [reason.partition(":")[0] for reason in reasons] == ["worker changed"]
