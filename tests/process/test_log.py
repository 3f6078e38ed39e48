import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.common.text import plain
from preflight_tui.process.log import RESULT_PREFIX, TAIL_BYTES, Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.recording.log import FullScreenFilter


def test_past_its_limit_a_log_gains_only_the_tail_at_the_end(tmp_path):
    path = tmp_path / "log"
    with closing(Log(path, Redactor([]), limit=4)) as log:
        for chunk in (b"head", b"-" * 10, b"x" * (TAIL_BYTES - 3), b"end"):
            log.write(chunk)
        assert path.read_bytes() == b"head"
    assert path.read_bytes() == b"head\n[10 bytes left out]\n" + b"x" * (TAIL_BYTES - 3) + b"end"


def test_results_are_read_before_truncation_and_redaction(tmp_path):
    output = b"noise " + RESULT_PREFIX + b"no\n" + RESULT_PREFIX + b"hunter2\n" + RESULT_PREFIX + b"last"
    for size in (1, 7, len(output)):
        with closing(Log(tmp_path / "log", Redactor(["hunter2"]), limit=1)) as log:
            for start in range(0, len(output), size):
                log.write(output[start : start + size])
            assert log.results() == [b"hunter2", b"last"]
    assert b"hunter2" not in (tmp_path / "log").read_bytes()


@given(st.lists(st.text("ab", min_size=4, max_size=6), max_size=3), st.lists(st.text("ab", max_size=5)))
def test_masking_does_not_depend_on_how_output_is_cut(secrets, chunks):
    redactor = Redactor(secrets)
    written = (b"".join(redactor.feed(chunk.encode()) for chunk in chunks) + redactor.flush()).decode()
    assert written == redactor.text("".join(chunks))
    assert not any(secret in written for secret in secrets)


CODES = [
    "\x1b[01;31m",
    "\x1b[K",
    "\x1b]8;;file:///x\x1b\\",
    "\x1b]0;title\a",
    "\x1b(B",
    "\x1b7",
    "\0",
    "\x85",
    "\ufffe",
]


@given(st.lists(st.lists(st.sampled_from(CODES), max_size=2), min_size=11, max_size=11), st.integers(1, 9))
def test_a_secret_is_masked_wherever_codes_and_chunk_borders_fall(codes, size):
    output = "".join("".join(before) + char for before, char in zip(codes, "(hünter\\2!)", strict=True)).encode()
    redactor = Redactor(["hünter\\2!"])
    written = b"".join(redactor.feed(output[start : start + size]) for start in range(0, len(output), size))
    assert plain((written + redactor.flush()).decode()) == plain(redactor.text(output.decode())) == "([secret])"


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_a_secret_is_masked_where_its_codes_are_spelled_out(spell):
    output, redactor = spell("ghp_\x1b[m\x1b[Ktoken").encode(), Redactor(["ghp_token"])
    assert b"".join(redactor.feed(bytes([byte])) for byte in output) == spell("[secret]").encode()


def test_a_secret_inside_a_code_is_masked_too():
    assert Redactor(["hunter2"]).text("\x1b]8;;file:///hunter2\aname") == "\x1b]8;;file:///[secret]\aname"


@pytest.mark.parametrize(("start", "filler", "end"), [(b"", b"\x1b[K", b""), (b"\x1b]0;", b"title", b"\a")])
def test_endless_codes_in_a_secret_are_not_all_held(start, filler, end):
    redactor = Redactor(["hunter2"])
    assert [redactor.feed(chunk) for chunk in (b"hun" + start, *[filler * 10_000] * 20)] == [b""] * 21
    assert len(redactor._held) < 100_000
    assert plain(redactor.feed(end + b"ter2!").decode()) == "[secret]!"


def test_only_what_goes_to_the_alternate_screen_is_left_out_of_an_unattended_run():
    output = b"before\x1b[?1049hdrawn\x1b[?1049lafter"
    for size in (1, 5, len(output)):
        chunks = [output[start : start + size] for start in range(0, len(output), size)]
        screen = FullScreenFilter()
        kept = b"".join(screen.without_drawing(1, chunk, is_for_terminal=True) for chunk in chunks)
        assert plain(kept.decode()) == "beforeafter"
        assert b"".join(screen.without_drawing(2, chunk, is_for_terminal=False) for chunk in chunks) == output


def test_a_secret_is_masked_as_json_spells_it_too():
    assert Redactor(['a"b\nc']).text('{"key": "a\\"b\\nc"}') == '{"key": "[secret]"}'


def test_a_secret_is_masked_when_it_is_trimmed_or_has_passed_through_a_terminal():
    assert Redactor(["hunter2\r", "first\nsecond\n"]).text("(hunter2) (first\r\nsecond)") == "([secret]) ([secret])"
