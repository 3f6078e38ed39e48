"""The browser verdict, from a probe's exit code and result lines."""

import copy
import json

import pytest

from preflight_tui.contracts.judge import judge
from preflight_tui.manifest.definition import read_definition
from tests.support.visual_task import EXAMPLE, FONT, MANIFEST

DEFINITION = read_definition(EXAMPLE, MANIFEST).definition
CHECK = next(check for check in DEFINITION.manifest.checks if check.id == "cart-page")
SOURCE = {
    "family": "Inter",
    "path": FONT,
    "sha256": next(p.sha256 for p in DEFINITION.manifest.inputs if p.path == FONT),
}
GOOD = {
    "kind": "prerequisite",
    "status": "READY",
    "setup": True,
    "teardown": True,
    "launched": True,
    "captured": True,
    "viewport": {"width": 480, "height": 320, "device_scale_factor": 2},
    "canvas": {"alpha": "composite", "background": "#ffffff"},
    "fonts": ["Inter"],
    "ready": ["list-loaded"],
    "font_sources": [SOURCE],
}
LINE = json.dumps(GOOD).encode()


def reasons(judgement):
    return tuple(blocker.reason for blocker in judgement.blockers)


def verdict(result, definition=DEFINITION, code=0):
    return judge(definition, CHECK, code, [json.dumps(result).encode()])


def changed(place, value):
    result = inner = copy.deepcopy(GOOD)
    *parents, key = place.split(".")
    for parent in parents:
        inner = inner[parent]
    inner[key] = value
    return result


@pytest.mark.parametrize(
    "result",
    [
        GOOD,
        changed("viewport.device_scale_factor", 2.0),
        changed("font_sources", [SOURCE | {"path": f"./{FONT}", "sha256": SOURCE["sha256"].upper()}]),
        GOOD | {"errors": [], "browser": "a probe may say more"},
    ],
)
def test_a_result_that_repeats_the_contract_is_ready(result):
    judgement = verdict(result)
    assert reasons(judgement) == ()
    assert not any(row.wrong for row in judgement.table.rows)


@pytest.mark.parametrize(
    ("code", "lines", "fault"),
    [
        (0, [], "result: the probe printed no result"),
        (0, [LINE, LINE], "result: the probe printed more than one result"),
        (0, [LINE[:-1]], "result: is not valid JSON"),
        (0, [b"\xed"], "result: is not valid JSON"),
        (0, [b"[" * 200_000], "result: is not valid JSON"),
        (0, [b'{"status": "BLOCKED", ' + LINE[1:]], "a key is repeated"),
        (0, [b"[" + LINE + b"]"], "result: must be a JSON object"),
        (1, [LINE], "exit 1"),
        (3, [], "exit 3"),
    ],
    ids=range(9),
)
def test_it_takes_exit_0_and_one_result(code, lines, fault):
    [found] = reasons(judge(DEFINITION, CHECK, code, lines))
    assert fault in found


@pytest.mark.parametrize("key", GOOD)
def test_every_field_is_required(key):
    faults = reasons(verdict({name: value for name, value in GOOD.items() if name != key}))
    assert faults[0].startswith(f"{key}: expected ")


@pytest.mark.parametrize(
    ("place", "value", "expected", "observed"),
    [
        ("viewport.width", 481, "480", "481"),
        ("viewport.height", "320", "320", '"320"'),
        ("viewport.device_scale_factor", 1, "2", "1"),
        ("canvas.alpha", "preserve", "composite", "preserve"),
        ("canvas.background", "#000000", "#ffffff", "#000000"),
        ("fonts", ["Arial"], '["Inter"]', '["Arial"]'),
        ("ready", [], '["list-loaded"]', "[]"),
        ("launched", 1, "true", "1"),
        ("captured", "true", "true", '"true"'),
        ("setup", False, "true", "false"),
        ("teardown", False, "true", "false"),
    ],
)
def test_a_wrong_field_is_named_and_marked(place, value, expected, observed):
    judgement = verdict(changed(place, value))
    assert reasons(judgement) == (f"{place}: expected {expected}, observed {observed}",)
    assert [(row.cells, row.wrong) for row in judgement.table.rows if row.wrong] == [
        ((place, expected, observed), (2,))
    ]


@pytest.mark.parametrize("sources", [{}, {"font_sources": []}])
def test_only_a_design_needs_font_sources(sources):
    result = {name: value for name, value in GOOD.items() if name != "font_sources"} | sources
    assert reasons(verdict(result, DEFINITION.but(manifest=DEFINITION.manifest.but(design=None)))) == ()
    assert reasons(verdict(result))[0].startswith("font_sources: expected ")


def test_errors_block_whatever_the_status_says():
    assert reasons(verdict(GOOD | {"errors": ["teardown: port still open"]})) == ("teardown: port still open",)


@pytest.mark.parametrize("paths", [["other.woff2"], ["other.woff2", FONT]])
def test_the_family_must_come_from_just_the_cases_files(paths):
    [fault] = reasons(verdict(changed("font_sources", [SOURCE | {"path": path} for path in paths])))
    assert fault == f'case cart.empty: font_sources[Inter]: expected ["{FONT}"], observed {json.dumps(paths)}'


def test_a_font_is_named_from_the_checks_cwd():
    folder, _, name = FONT.rpartition("/")
    line = json.dumps(changed("font_sources", [SOURCE | {"path": name}])).encode()
    assert reasons(judge(DEFINITION, CHECK.but(cwd=folder), 0, [line])) == ()
    assert reasons(judge(DEFINITION, CHECK.but(cwd=folder), 0, [LINE]))


def test_the_font_must_have_its_approved_bytes():
    [fault] = reasons(verdict(changed("font_sources", [SOURCE | {"sha256": "0" * 64}])))
    assert fault.startswith(f"case cart.empty: font_sources[Inter].sha256: expected {SOURCE['sha256']}")


@pytest.mark.parametrize(
    "entry",
    [
        None,
        SOURCE | {"sha256": None},
        SOURCE | {"sha256": "…"},
        SOURCE | {"path": "/a.ttf"},
        SOURCE | {"path": "a/../../b"},
    ],
)
def test_a_faulty_source_is_not_overlooked_beside_a_good_one(entry):
    no_design = DEFINITION.but(manifest=DEFINITION.manifest.but(design=None))
    [fault] = reasons(verdict(changed("font_sources", [SOURCE, entry]), no_design))
    assert fault.startswith("font_sources[1]: expected a family, a path inside the project and a sha256")


def test_a_blocker_says_what_broke_and_quotes_only_the_probe():
    def facts(judgement):
        return [(blocker.kind, blocker.subjects, blocker.quoted) for blocker in judgement.blockers]

    assert facts(verdict(GOOD, code=3)) == [("command-failed", (), "")]
    assert facts(verdict(GOOD | {"errors": ["no browser"]}, code=1)) == [("contract-broken", (), "no browser")]
    wrong_font = changed("font_sources", [SOURCE | {"sha256": "0" * 64}])
    assert facts(verdict(wrong_font)) == [("contract-broken", ("cart.empty",), "")]
