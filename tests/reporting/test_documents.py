import json
from xml.etree import ElementTree

import pytest

from tests.support.projects import MANIFEST, shell


@pytest.fixture
def blocked(project):
    project.write("noise", b"\xed <b>&amp; \x1b]52;c;aGk=\x07\x00 ```` \xe2\x82\xac\n")
    project.manifest(
        shell("fine", "true"),
        shell("noisy", "cat noise; exit 7", recovery="Use a|b <i>and</i> [x](y)\x1bc"),
        shell("later", "true", phase="validate"),
    )
    return project


def test_junit_passes_only_what_is_ready(blocked):
    assert blocked.run("check", "--phase", "build", "--junit", "out/junit.xml").code == 1
    root = ElementTree.parse(blocked.root / "out/junit.xml").getroot()
    cases = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}
    assert cases == {"approval": [], "fine": [], "noisy": ["failure", "system-out"], "later": ["skipped"]}
    assert (root.get("failures"), root.get("skipped")) == ("1", "1")
    assert root.find(".//failure").text == "Use a|b <i>and</i> [x](y)"
    assert root.find(".//system-out").text == "\ufffd <b>&amp;  ```` €"


@pytest.mark.parametrize("fault", ["paused", "invalid"])
def test_junit_is_never_green_without_a_verdict(blocked, fault):
    blocked.run("pause") if fault == "paused" else blocked.write(MANIFEST, "{")
    blocked.run("check", "--junit", blocked.outside / "junit.xml")
    assert ElementTree.parse(blocked.outside / "junit.xml").getroot().get("errors") != "0"


def test_markdown_keeps_users_text_as_text(blocked):
    blocked.check()
    text = blocked.run("report").out
    assert text.startswith("## Preflight: BLOCKED\n")
    assert "| build | noisy | ✗ BLOCKED | exit 7 in the workspace and the source copy |" in text
    assert r"- **Recovery:** Use a\|b \<i\>and\</i\> \[x\](y)" in text
    assert "\n`````\n\ufffd <b>&amp;  ```` €\n`````\n" in text
    assert blocked.run("report", "--format", "json").report == blocked.status().report


@pytest.mark.parametrize(("document", "key"), [("manifest", "$schema"), ("settings", "pass_env")])
def test_the_schema_is_closed_and_has_the_keys_as_users_write_them(project, document, key):
    schema = json.loads(project.run("schema", document).out)
    assert key in schema["properties"] and schema["additionalProperties"] is False
