"""A check's `cwd`, `env`, `copy` and `paths`."""

import pytest

from tests.support import shell


def contexts(entry):
    return [probe["context"] for probe in entry["probes"]]


def test_a_check_without_a_copy_is_probed_once_and_says_so(shop):
    shop.write(".gitignore", "built\n")
    shop.write("built")
    shop.manifest(shop.counted("here", "test -e built", copy=False), shop.counted("both"))
    outcome = shop.check()
    assert outcome.code == 0, outcome
    assert (outcome["here"]["copy"], contexts(outcome["here"])) == (False, ["workspace"])
    assert (outcome["both"]["copy"], contexts(outcome["both"])) == (True, ["workspace", "copy"])
    assert shop.check()["here"]["reused"]
    for command in ("status", "report"):
        (line,) = [line for line in shop.run(command).out.splitlines() if "workspace only" in line]
        assert " here " in line
    assert shop.run("report", "--format", "junit").out.count('<property name="copy" value="false"') == 1


def test_no_copy_is_made_if_no_check_needs_one(shop):
    shop.write(".gitignore", "inner\n")  # a project that is ignored can't be copied
    shop = shop.at(shop.root / "inner")
    shop.manifest(shell("here", "true", copy=False, reuse=False))
    assert shop.check().code == 0
    assert not (shop.root / ".preflight").exists()
    shop.manifest(shell("here", "true", copy=False, reuse=False), shell("both", "true"))
    outcome = shop.check("--approve")
    assert (outcome["here"]["status"], outcome["both"]["status"]) == ("READY", "BLOCKED")


@pytest.mark.parametrize(("script", "reason"), [("exit 3", "exit 3"), ("touch made", "while probes ran: made")])
def test_a_check_without_a_copy_still_blocks(shop, script, reason):
    shop.manifest(shell("here", script, copy=False))
    outcome = shop.check()
    assert outcome.code == 1
    assert reason in outcome["here"]["reason"]
