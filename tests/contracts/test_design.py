"""The design gate's conditions that are judged from bytes alone."""

import hashlib
import json
import struct

import pytest

from preflight_tui.contracts import design
from preflight_tui.contracts.design import frames, inspect_frame
from preflight_tui.manifest.definition import Definition, read_definition
from tests.support.visual_task import ASSET, CONTEXT, EXAMPLE, EXPORT, FONT, MANIFEST, PARTS, SCREENSHOT

PNG = (EXAMPLE / SCREENSHOT).read_bytes()


@pytest.fixture
def data():
    """The example's definition, to be changed."""
    return read_definition(EXAMPLE, MANIFEST).definition.data()


def reasons(blockers):
    blockers = list(blockers)
    assert all(blocker.recovery for blocker in blockers)
    return [blocker.reason for blocker in blockers]


def inspect(data, context=b"ab", parts=(b"ab",), image=PNG, encoding="text"):
    """Export these bytes with their right hashes, and inspect the case."""
    files = {CONTEXT: context, SCREENSHOT: image} | {f"p{index}": part for index, part in enumerate(parts)}
    data["manifest"]["design"]["cases"][0] |= {"encoding": encoding, "context_parts": list(files)[2:]}
    for name, content in (("screenshot", image), ("design_context", context)):
        data["export"]["cases"][0]["artifacts"][name]["sha256"] = hashlib.sha256(content).hexdigest()
    [frame] = frames(Definition.from_data(data))
    outcome = inspect_frame(frame, files.get)
    return reasons(outcome) if isinstance(outcome, list) else outcome


@pytest.mark.parametrize(
    ("encoding", "context", "parts"),
    [
        ("text", b"a\r\nb\n", [b"a\r\n", b"b\n"]),
        ("text", b"x" * 3200, [b"x" * 1600] * 2),
        ("json-string", b'"\\u20ac\\n"', ["€\n".encode()]),
        (
            "mcp-text",
            json.dumps({"content": [{"type": t, "text": t} for t in ("text", "image", "text")]}).encode(),
            [b"text\ntext"],
        ),
    ],
    ids=["crlf", "full", "json-string", "mcp-text"],
)
def test_parts_that_rejoin_give_the_provenance(data, encoding, context, parts):
    found = inspect(data, context, parts, encoding=encoding)
    assert found.raw_context_sha256 == hashlib.sha256(context).hexdigest()
    assert found.decoded_sha256 == hashlib.sha256(b"".join(parts)).hexdigest()


@pytest.mark.parametrize(
    ("context", "parts", "fault"),
    [
        (b"one two", [b"one ", b"a summary"], "[1]: p1 is not the context's text from byte 4"),
        (b"one two", [b"two", b"one "], "[0]: p0 is out of order"),
        (b"x" * 1601, [b"x" * 1601], "[0]: p0 has 1601 bytes, over the limit of 1600"),
        ("€".encode() * 534, ["€".encode() * 534], "[0]: p0 has 1602 bytes, over the limit of 1600"),
        (b"one two", [b"one "], ": hold only 4 of the context's 7 bytes"),
        (b"one", [b"one", b"\n"], "[1]: p1 is not the context's text from byte 3"),
        (b"a\r\nb", [b"a\nb"], "[0]: p0 is not the context's text from byte 0"),
        (b"one", [b"one", b""], "[1]: p1 is empty"),
        (b"one", [None], "[0]: p0 is missing"),
        ("€".encode(), [b"\xe2", b"\x82\xac"], "[1]: p1 starts in the middle of a character"),
    ],
    ids=range(10),
)
def test_parts_that_are_not_the_context_block(data, context, parts, fault):
    assert inspect(data, context, parts) == [f"case cart.empty: context_parts{fault}"]


@pytest.mark.parametrize("blank", [" \r\n\t", "\ufeff\n", "\xa0\u3000\u200b"], ids=ascii)
@pytest.mark.parametrize("encoding", ["text", "json-string", "mcp-text"])
def test_a_context_of_white_space_blocks(data, encoding, blank):
    contexts = {
        "text": blank,
        "json-string": json.dumps(blank),
        "mcp-text": json.dumps({"content": [{"type": "text", "text": blank}]}),
    }
    found = inspect(data, contexts[encoding].encode(), [blank.encode()], encoding=encoding)
    assert found == [f"case cart.empty: design_context: {CONTEXT} is empty or only white space"]


def test_the_wrong_encoding_is_named(data):
    [reason] = inspect(data, b'"ab"', encoding="mcp-text")
    assert reason.startswith("case cart.empty: encoding: mcp-text needs")


@pytest.mark.parametrize("image", [b"", b"\xff\xd8\xff\xe0JFIF", PNG[:20], PNG[:-100]], ids=len)
def test_a_screenshot_must_be_a_whole_png(data, image):
    assert inspect(data, image=image) == [f"case cart.empty: screenshot: {SCREENSHOT} is not a whole PNG"]


def test_a_screenshot_has_the_viewports_size_at_the_export_scale(data):
    data["export"]["cases"][0]["export_scale"] = 2
    assert inspect(data) == ["case cart.empty: screenshot: expected 960×640 pixels, found 480×320"]


def test_half_a_pixel_may_go_either_way(data):
    data["export"]["cases"][0]["export_scale"] = 1.5
    data["export"]["cases"][0]["viewport"]["width"] = 375
    images = {width: PNG[:16] + struct.pack(">II", width, 480) + PNG[24:] for width in range(560, 566)}
    assert [width for width, image in images.items() if not isinstance(inspect(data, image=image), list)] == [562, 563]


@pytest.mark.parametrize(
    ("url", "faults"),
    [
        ("file/MadeUpKey/x?node-id=1%3A2", []),
        ("proto/MadeUpKey?t=a&node-id=1-2", []),
        ("design/MadeUpKey/x", []),
        ("design/MadeUpKey/x?node-id=1-20", ["figma: node 1:20 of file MadeUpKey was not exported"]),
        ("design/Other/x?node-id=1-2", ["figma: node 1:2 of file Other was not exported"]),
        ("design/Other/x", ["figma: file Other was not exported"]),
    ],
)
def test_the_figma_url_must_be_in_the_export(data, url, faults):
    data["settings"]["figma"] = f"https://www.figma.com/{url}"
    definition = Definition.from_data(data)
    assert reasons(design.coverage_blockers(definition, definition.export)) == faults


@pytest.mark.parametrize(
    ("ids", "fault"),
    [
        ([], "case cart.empty: design.cases: is omitted"),
        (["cart.empty", "cart.empty"], "case cart.empty: design.cases: is repeated"),
        (["cart.empty", "cart.full"], "case cart.full: design.cases: was not exported"),
    ],
)
def test_each_exported_case_is_listed_once(data, ids, fault):
    cases = data["manifest"]["design"]["cases"]
    cases[:] = [cases[0] | {"id": name} for name in ids]
    definition = Definition.from_data(data)
    assert reasons(design.coverage_blockers(definition, definition.export)) == [fault]


@pytest.mark.parametrize(
    ("field", "path"),
    [
        ("design.manifest", EXPORT),
        ("case cart.empty: screenshot", SCREENSHOT),
        ("case cart.empty: design_context", CONTEXT),
        ("case cart.empty: context_parts", PARTS[1]),
        ("case cart.empty: assets", ASSET),
        ("case cart.empty: fonts", FONT),
    ],
)
def test_every_file_of_the_design_is_pinned(data, field, path):
    data["manifest"]["inputs"] = [pin for pin in data["manifest"]["inputs"] if pin["path"] != path]
    [reason] = reasons(design.pin_blockers(Definition.from_data(data)))
    assert reason.startswith(f"{field}: ") and path in reason


def phases_without_browser(data):
    definition = Definition.from_data(data)
    found = {phase: reasons(design.browser_blockers(definition, phase)) for phase in ("planning", "build", "validate")}
    assert all(r.startswith("case cart.empty: browser check: none") for each in found.values() for r in each)
    return [phase for phase, each in found.items() if each]


@pytest.mark.parametrize(
    ("kept", "blocked"),
    [
        (["cart-page", "review-page"], []),
        (["cart-page"], []),
        (["review-page"], ["build"]),
        (["cart-proof"], ["planning", "build", "validate"]),
    ],
)
def test_which_phases_may_borrow_a_browser_check(data, kept, blocked):
    data["manifest"]["checks"] = [check for check in data["manifest"]["checks"] if check["id"] in kept]
    assert phases_without_browser(data) == blocked


@pytest.mark.parametrize(
    "change",
    [
        {"viewport": {"width": 480, "height": 320, "device_scale_factor": 1}},
        {"canvas": {"alpha": "preserve", "background": None}},
        {"fonts": ["Arial"]},
    ],
)
def test_validate_borrows_nothing_once_it_has_a_browser_check(data, change):
    data["manifest"]["checks"][-1]["contract"] |= change
    assert phases_without_browser(data) == ["validate"]


def test_cases_that_no_run_of_their_check_could_both_satisfy_are_told_so(data):
    [case], [exported] = data["manifest"]["design"]["cases"], data["export"]["cases"]
    data["export"]["cases"].append(exported | {"id": "cart.full", "state": "full"})
    data["manifest"]["design"]["cases"].append(case | {"id": "cart.full", "fonts": [{"family": "Inter", "path": "b"}]})
    [reason] = reasons(design.browser_blockers(Definition.from_data(data), "build"))
    assert reason.startswith("case cart.full: fonts: are other files than those of case cart.empty")
