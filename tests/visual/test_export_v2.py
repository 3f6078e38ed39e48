"""Version 2 of the export manifest, made from the bundled example's version 1."""

import hashlib
import json

import pytest

from tests.support.projects import SETTINGS, edit
from tests.support.reports import blocked
from tests.support.visual_task import EXPORT, MANIFEST, edit_check, pin, set_workers

FOLDER = EXPORT.rpartition("/")[0]
PAGE = (
    '<CANVAS id="1:0" name="Shop"><section id="1:1" name="Carts">'
    '<node type="FRAME" id="1:2" name="Cart" width="479.6" height="320">'
    '<FRAME id="1:3"><INSTANCE id="I1:3;2:1"/></FRAME></node></section>'
    '<COMPONENT_SET id="2:0"><COMPONENT id="2:1"><FRAME id="2:2"/></COMPONENT></COMPONENT_SET></CANVAS>'
)
DOCUMENT = '<DOCUMENT id="0:0"><CANVAS id="1:0" name="Shop"/></DOCUMENT>'
CATALOGUES = ("components", "variables", "fonts", "assets", "transitions")
BOMB = '<!DOCTYPE a [<!ENTITY a "aaaaaaaa"><!ENTITY b "&a;&a;&a;&a;">]><CANVAS id="1:0" name="&b;"/>'


def art(task, name, content):
    path = task.write(f"{FOLDER}/{name}", content)
    return {"path": name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def export(task, change=lambda data: None, page=PAGE, document=DOCUMENT):
    data = json.loads((task.root / EXPORT).read_text())
    (case,) = data["cases"]
    case |= {"page_id": "1:0", "native_size": {"width": 479.6, "height": 320}}
    case["inventory_refs"] = {name: [] for name in CATALOGUES}
    files = {"metadata_xml": art(task, "shop.xml", page), "source_json": art(task, "shop.json", "{}")}
    font = {"family": "Inter", "style": "Regular"}
    variable = dict.fromkeys(["key", "name", "kind", "collection", "mode", "source_id", "mode_id"], "x")
    file = {name: [] for name in CATALOGUES} | {
        "key": "MadeUpKey",
        "revision": "41",
        "metadata_xml": art(task, "doc.xml", document),
        "pages": [{"id": "1:0", "name": "Shop"} | files],
        "screen_states": [{key: case[key] for key in ("page_id", "node_id", "state", "viewport")}],
        "variables": [variable | {"value": {"r": 0.5, "alias": None}}],
        "fonts": [
            font | {"id": "inter", "status": "available", "artifact": art(task, "inter.bin", "font")},
            font | {"id": "paid", "status": "missing", "reason": "It is not licensed."},
        ],
    }
    data = json.loads(json.dumps(data | {"version": 2, "files": [file], "responsive_targets": []}))
    change(data)
    task.write(EXPORT, json.dumps(data))


@pytest.fixture
def task(task):
    edit_check(task, "tests-collect", lambda check: check.update(phase="build"))
    set_workers(task)
    return task


def design_gate(task):
    return task.check("--phase", "planning", "--approve").gate("design", "planning")


def test_a_sound_export_is_pinned_stored_and_ready(task):
    export(task)
    assert "shop.xml" in blocked(design_gate(task))
    pin(task, "--design")
    assert all(name in (task.root / MANIFEST).read_text() for name in ("doc.xml", "shop.json", "inter.bin"))
    entry = design_gate(task)
    assert entry["status"] == "READY", entry
    assert entry["warnings"] == ["The export lacks fonts[paid] of file MadeUpKey: It is not licensed."]
    assert "nothing has changed" in task.run("approve").out
    task.write(f"{FOLDER}/shop.json", "[]")
    assert task.status().gate("design", "planning")["status"] == "STALE"
    pin(task)
    assert "pages[1:0].source_json: qualification/design/shop.json does not match" in blocked(design_gate(task))


def test_the_figma_url_may_name_a_page_a_screen_or_a_component_but_no_nested_frame(task):
    export(task)
    pin(task, "--design")
    statuses = {}
    for node in ("1-0", "1-2", "2-1", "1-3"):
        edit(
            task,
            SETTINGS,
            lambda data, node=node: data.update(figma=f"https://figma.test/design/MadeUpKey/x?node-id={node}"),
        )
        statuses[node] = design_gate(task)["status"]
    assert statuses == {"1-0": "READY", "1-2": "READY", "2-1": "READY", "1-3": "BLOCKED"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"page": BOMB}, "shop.xml has a DOCTYPE or entities"),
        ({"page": PAGE + " " * (16 << 20)}, "shop.xml is over the limit of 16 MiB"),
        ({"page": "<a>" * 100_000}, "shop.xml nests deeper than the limit"),
        ({"page": PAGE[:-3]}, "shop.xml is not valid XML"),
        ({"page": PAGE.replace('"1:3"', '"2:2"')}, "repeats the id 2:2"),
        ({"page": PAGE.replace("479.6", "500")}, "cases[cart.empty].native_size: is 479.6×320, but the XML gives"),
        (
            {"page": PAGE.replace("</section>", '<FRAME id="1:9"/></section>')},
            "none for these screens of file MadeUpKey: 1:9",
        ),
        ({"page": PAGE.replace("section", "FRAME")}, "1:2 is not a screen of page 1:0"),
        ({"document": DOCUMENT.replace("1:0", "7:0")}, "doc.xml has the pages 7:0, and not 1:0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_xml_that_is_faulty_or_disagrees_with_the_manifest(task, files, expected):
    export(task, **files)
    pin(task, "--design")
    assert expected in blocked(design_gate(task))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda data: data["files"][0].update(nodes=["1:2"]), "files[0].nodes: is not a known key"),
        (lambda data: data["files"][0]["fonts"][0].update(reason="x"), "files[0].fonts[0]: is available, so it must"),
        (lambda data: data["files"][0]["fonts"][1].update(id="inter"), "files[0]: fonts: the id 'inter' is repeated"),
        (lambda data: data["files"][0]["pages"][0]["source_json"].update(path="../x"), "source_json.path: '../x' must"),
        (
            lambda data: data["files"][0]["variables"][0].update(value=float("nan")),
            "variables[0].value: must hold only",
        ),
        (
            lambda data: data["cases"][0].update(state="full"),
            "cases[cart.empty]: files[MadeUpKey].screen_states has no",
        ),
        (lambda data: data["cases"][0]["native_size"].update(width=478), "cases[0]: viewport: "),
        (lambda data: data.pop("responsive_targets"), "responsive_targets: is required"),
    ],
)
def test_a_malformed_manifest_names_its_file_and_field(task, change, expected):
    export(task, change)
    outcome = task.run("validate")
    assert outcome.code == 2
    assert f"{EXPORT}: " in outcome.out + outcome.err
    assert expected in outcome.out + outcome.err
