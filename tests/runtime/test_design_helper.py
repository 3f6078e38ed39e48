import hashlib
import json
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

design = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "runtime/autocode_preflight_design.py"))

pieces = st.text(max_size=4) | st.sampled_from(["\r\n", "\n", "😀", "e\u0301", "👩\u200d💻", "\ufeff"])
texts = st.lists(st.builds(str.__mul__, pieces, st.integers(1, 900)), max_size=8).map("".join)


def assert_rejoins(text):
    parts = design.split(text)
    assert "".join(part.decode() for part in parts) == text
    assert all(0 < len(part) <= 1600 for part in parts)
    return parts


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(texts)
def test_any_text_rejoins_within_the_limit(text):
    assert_rejoins(text)


def test_one_long_line_with_emoji_fills_its_parts():
    parts = assert_rejoins("ab😀" * 20_000 + "c")
    assert min(map(len, parts[:-1])) > design.PART_BYTES - 4


def test_ten_megabytes_are_cut_at_line_ends():
    assert set(assert_rejoins(("x" * 98 + "\r\n") * 100_000)) == {(b"x" * 98 + b"\r\n") * 16}


def test_a_crlf_on_the_limit_stays_together():
    assert design.split("x" * 1599 + "\r\n") == [b"x" * 1599, b"\r\n"]


@pytest.mark.parametrize(
    ("encoding", "source", "context"),
    [
        ("text", "\ufeffa\r\nb", "\ufeffa\r\nb"),
        ("json-string", '\ufeff"a\\r\\n\\ud83d\\ude00"\r\n', "a\r\n😀"),
        (
            "mcp-text",
            '\ufeff{"content": [{"type":"text","text":"a"}, {"type":"image"}, {"type":"text","text":"b"}]}',
            "a\nb",
        ),
    ],
)
def test_decode(encoding, source, context):
    assert design.decode(source.encode(), encoding) == context


@pytest.mark.parametrize(
    ("encoding", "raw", "message"),
    [
        ("yaml", b"", "use one of text, json-string, mcp-text"),
        ("text", b"ab\xed", "byte 2 is not UTF-8"),
        ("json-string", b"{}", "use mcp-text"),
        ("json-string", b'"\\ud83d"', "half a surrogate pair"),
        ("mcp-text", b'"a"', "use json-string"),
        ("mcp-text", b'{"content": [],}', "line 1, column"),
        ("mcp-text", b'{"content": [], "content": []}', '"content" is repeated'),
        ("mcp-text", b'{"content": [1]}', "content[0]: must be an object"),
        ("mcp-text", b'{"content": [{"type": "text"}]}', "content[0].text: must be a string"),
        ("mcp-text", b'{"content": []}', "has no block"),
    ],
)
def test_decode_says_what_is_wrong(encoding, raw, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        design.decode(raw, encoding)


def test_the_command_writes_parts_and_never_overwrites_them(scratch):
    raw = scratch.write("context.json", json.dumps("é" * 801)).read_bytes()
    args = ["context.json", "--encoding", "json-string", "--output", "out/parts"]
    done = scratch.run("design", *args)
    parts = ["out/parts/part-0000.txt", "out/parts/part-0001.txt"]
    assert done.returncode == 0
    assert json.loads(done.stdout) == {"source_sha256": hashlib.sha256(raw).hexdigest(), "parts": parts}

    scratch.write("context.json", '"other"')
    again = scratch.run("design", *args)
    assert again.returncode == 2
    assert "out/parts: is not an empty folder" in again.stderr
    assert [(scratch.root / part).read_text("utf-8") for part in parts] == ["é" * 800, "é"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["empty"], "required: --encoding"),
        (["gone", "--encoding", "text"], "gone: No such file"),
        (["empty", "--encoding", "text"], "empty: the context is empty"),
        (["blank", "--encoding", "text"], "blank: the context is empty or only white space"),
        (["empty", "--encoding", "mcp-text"], "empty: line 1, column 1: not JSON"),
    ],
)
def test_main_returns_2_and_writes_nothing(scratch, monkeypatch, capsys, args, message):
    scratch.write("empty")
    scratch.write("blank", b" \r\n\t")
    monkeypatch.chdir(scratch.root)
    assert design.main([*args, "--output", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not (scratch.root / "out").exists()
