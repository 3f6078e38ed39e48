"""Browser checks that must block, with a real Chromium inside real Codex."""

import json
from pathlib import Path

import pytest

from tests.support.projects import edit, real_part, replace
from tests.support.reports import blocked
from tests.support.visual_task import CONFIG, FIXTURE, FONT, edit_check, pin, survivors, use_whole_chromium

pytestmark = pytest.mark.real_parts

BOTH = " in the workspace and the source copy"


def probe(task):
    pin(task)
    outcome = task.check("--only", "cart-page")
    assert outcome.code == 1, outcome
    assert survivors(task) == []
    return outcome["cart-page"]


@pytest.mark.parametrize(
    ("lines", "found"), [("done", "no result"), ("AUTOCODE_PREREQUISITE={}\nAUTOCODE_PREREQUISITE={}", "more than one")]
)
def test_exit_0_needs_exactly_one_result(task, lines, found):
    edit_check(task, "cart-page", lambda check: check.update(argv=["printf", lines]))
    entry = probe(task)
    assert blocked(entry).startswith(f"result: the probe printed {found}")
    assert [probe["exit_code"] for probe in entry["probes"]] == [0, 0]


def test_a_fixture_that_exits_0_gives_no_result_and_leaves_no_browser(task):
    use_whole_chromium(task)
    replace(task, FIXTURE, "await page.goto(", "process.reallyExit(0);\n  await page.goto(")
    assert blocked(probe(task)).startswith("result: the probe printed no result")


def test_a_ready_condition_that_never_comes(task):
    replace(task, "qualification/browser/page.html", 'state = "loaded"', 'state = "failed"')
    edit(task, CONFIG, lambda config: config.update(readiness_timeout_ms=300))
    assert blocked(probe(task)).startswith('ready[list-loaded]: data-state of #cart was not "loaded" within 300 ms')


def test_a_corrupt_font(task):
    task.write(FONT, (task.root / FONT).read_bytes()[:5000])
    assert blocked(probe(task)).startswith(f"fonts[Inter]: the browser cannot use {FONT} as a font")


def test_another_viewport_ratio_and_canvas(task):
    viewport, canvas = {"width": 400, "height": 320, "device_scale_factor": 1}, {"background": "#000000"}
    edit(task, CONFIG, lambda config: config.update(viewport=viewport, canvas=config["canvas"] | canvas))
    assert blocked(probe(task)).split("; ") == [
        f"viewport.width: expected 480, observed 400{BOTH}",
        f"viewport.device_scale_factor: expected 2, observed 1{BOTH}",
        f"canvas.background: expected #ffffff, observed #000000{BOTH}",
    ]


def test_a_teardown_that_throws(task):
    replace(task, FIXTURE, "server.closeAllConnections();", 'throw new Error("the port is still open");')
    assert blocked(probe(task)) == f"teardown: the port is still open{BOTH}"


def test_a_failed_setup_is_still_torn_down(task):
    replace(task, FIXTURE, "await page.goto(", 'throw new Error("no data");\n  await page.goto(')
    replace(task, FIXTURE, "server.closeAllConnections();", 'console.log("torn down");')
    entry = probe(task)
    assert blocked(entry) == f"setup: no data{BOTH}"
    assert ["torn down" in Path(probe["log"]).read_text() for probe in entry["probes"]] == [True, True]


def test_the_right_family_from_the_wrong_file(task):
    bold = "qualification/fonts/Bold.woff2"
    task.write(bold, real_part("node_modules/@fontsource/inter/files/inter-latin-700-normal.woff2").read_bytes())
    replace(task, CONFIG, FONT, bold)
    pin(task, bold)
    assert (
        blocked(probe(task)) == f'case cart.empty: font_sources[Inter]: expected ["{FONT}"], observed ["{bold}"]{BOTH}'
    )


def test_a_result_is_quoted_with_no_secret_and_no_broken_character(task):
    result = json.dumps({"errors": ["login: \ud83d hunter2-hunter2 " + "and more " * 5_000]})
    task.write("result.txt", f"AUTOCODE_PREREQUISITE={result}\n")
    edit_check(task, "cart-page", lambda check: check.update(argv=["cat", "result.txt"]))

    outcome = task.check(
        "--only", "cart-page", env={"AUTOCODE_PASS_ENV": "SHOP_TOKEN", "SHOP_TOKEN": "hunter2-hunter2"}
    )

    reason = blocked(outcome["cart-page"])
    assert reason.startswith("login: \\ud83d ") and len(reason) < 3000
    assert "hunter2" not in outcome.out
    assert task.status()["cart-page"]["reason"] == reason
