"""The manual's links lead somewhere, its examples are valid, and it lists every kind of block."""

import re
from pathlib import Path

import pytest

from preflight_tui.common.blockers import Kind
from preflight_tui.manifest.parsing import parse_manifest, parse_settings

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
CODE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return CODE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_linked_from_another():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert {page.name for page in PAGES if page not in linked} <= {"README.md"}


def test_the_table_of_kinds_has_each_kind_once():
    section = prose(ROOT / "docs/report.md").partition("\n## Kinds\n")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"^\| `(.+?)` \|", section, re.MULTILINE)) == sorted(kind.value for kind in Kind)


@pytest.mark.parametrize(
    ("start", "parse"),
    [(("version:",), parse_manifest), (("workers:", "probe:", "setup:", "pass_env:", "notify:"), parse_settings)],
)
def test_whole_examples_are_valid(start, parse):
    examples = [
        (code, page.name + ".yaml")
        for page in PAGES
        for language, code in CODE.findall(page.read_text())
        if language == "yaml" and code.startswith(start)
    ]
    assert examples
    for code, name in examples:
        parse(code, name)
