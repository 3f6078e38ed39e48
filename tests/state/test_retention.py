"""What a running launch keeps from being pruned."""

import hashlib
import json
from pathlib import Path

import pytest

from preflight_tui.state import retention
from preflight_tui.state.launches import read_launches, write_launch
from preflight_tui.state.store import Store
from tests.support.projects import check, wait_for


@pytest.mark.slow
@pytest.mark.parametrize(("names_attempts", "kept"), [(True, [2, 3, 6, 7]), (False, [1, 2, 3, 4, 5, 6, 7])])
def test_a_hand_offs_receipt_lasts_as_long_as_its_agent(shop, monkeypatch, names_attempts, kept):
    def attempts():
        return sorted(int(path.name) for path in shop.store.glob("attempts/*"))

    monkeypatch.setattr(retention, "KEPT", 2)
    shop.manifest(check("a", "true"))
    shop.settings(record=names_attempts)  # a recorder would write over the record that stands for an old one
    shop.check()
    shop.check("--force")
    agent = shop.start("exec", "--phase", "build", "--", "sleep", "300")
    store = Store(shop.store)
    (launch,) = wait_for(lambda: [each for each in read_launches(store) if each.state == "running"])
    if not names_attempts:
        write_launch(store, launch.but(attempts=None))
    for _ in range(4):
        shop.check("--force")
    handoff = json.loads((shop.root / f".preflight/handoffs/{launch.id}.json").read_text())
    assert hashlib.sha256(Path(handoff["receipt"]).read_bytes()).hexdigest() == handoff["receipt_sha256"]
    assert attempts() == kept
    agent.kill()
    agent.wait()
    shop.check("--force")
    assert attempts() == [7, 8]
