import json
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from preflight_tui.console.log_view import BLOCK_BYTES, LogIndex
from preflight_tui.contracts.result_lines import NOTE
from preflight_tui.reporting.log_tail import log_tail


def read_all(index):
    while index.extend():
        pass
    return [index.row(number) for number in range(index.rows)]


def joined(rows):
    return "".join(row.text[row.start : row.end] + "\n" * (row.end == len(row.text)) for row in rows)


@settings(max_examples=40)
@given(st.lists(st.text("ab €漢", max_size=90), min_size=1, max_size=8), st.integers(1, 150), st.data())
def test_rows_hold_every_character_however_the_log_arrives(tmp_path_factory, lines, times, data):
    content = "".join(f"{line}\n" for line in lines) * times
    raw, path = content.encode(), tmp_path_factory.mktemp("log") / "log"
    index = LogIndex(path, 30)
    for end in (data.draw(st.integers(0, len(raw))), len(raw)):
        path.write_bytes(raw[:end])
        rows = read_all(index)
    assert joined(rows) == content
    assert max(cell_len(row.text[row.start : row.end]) for row in rows) <= 30


def test_a_line_longer_than_a_block_is_cut_between_characters(tmp_path):
    (tmp_path / "log").write_text("€" * BLOCK_BYTES)
    assert "".join(row.text for row in read_all(LogIndex(tmp_path / "log", None))) == "€" * BLOCK_BYTES


def test_a_match_is_found_through_colour_and_on_its_own_wrapped_row(tmp_path):
    (tmp_path / "log").write_text("x" * 45 + "nee\x1b[31mdle\n")
    index = LogIndex(tmp_path / "log", 20)
    read_all(index)
    assert index.matches(0, re.compile("needle")) == [2]


@pytest.mark.parametrize("count", [1, 5000])
def test_the_collection_helpers_result_takes_one_row_however_it_arrives(tmp_path, count):
    result = json.dumps({"status": "BLOCKED", "tests_executed": False, "collections": ["needle"] * count})
    raw, path = f"before\n{result}\nneedle\n".encode(), tmp_path / "log"
    index = LogIndex(path, 40)
    for end in (20, len(raw) // 2, len(raw) - 8, len(raw)):
        path.write_bytes(raw[:end])
        rows = read_all(index)
    assert [row.text for row in rows] == ["before", NOTE, "needle"] == log_tail(path, 20).split("\n")
    assert [row for block in range(index.blocks) for row in index.matches(block, re.compile("needle"))] == [2]


@pytest.mark.parametrize("start", ["", '{"status": "BLOCKED", "tests_executed": false, '], ids=["text", "result"])
def test_memory_does_not_grow_with_a_line(tmp_path, start):
    (tmp_path / "log").write_text(start + "x" * (8 << 20) + "\nend\n")
    index = LogIndex(tmp_path / "log", None)
    tracemalloc.start()
    try:
        while index.extend():
            pass
        assert (index.row(0).text[:1], index.row(index.rows - 1).text) == ((NOTE if start else "x")[0], "end")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
