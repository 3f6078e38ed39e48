from tests.support.agents import agent_project
from tests.support.workers import in_worker


def test_a_changed_worker_is_compared_with_its_own_role():
    with agent_project() as shop:
        shop.settle_in()
        shop.manifest(in_worker("a", "true", copy=False))
        workers = {
            name: {"phase": "build", "command": ["codex", "exec"], "env": {name.upper(): "1"}}
            for name in ("first", "second")
        }
        shop.settings(workers=workers)
        assert shop.check().code == 0
        for worker in workers.values():
            worker["command"] += ["-s", "workspace-write"]
        shop.settings(workers=workers)
        reasons = shop.check("--approve")["a"]["ran_because"]
    assert [reason.partition(":")[0] for reason in reasons] == ["worker changed"]
