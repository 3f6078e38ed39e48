from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.process.log import RESULT_PREFIX, TAIL_BYTES, Log
from preflight_tui.process.redaction import Redactor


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


def test_a_secret_is_masked_as_json_spells_it_too():
    assert Redactor(['a"b\nc']).text('{"key": "a\\"b\\nc"}') == '{"key": "[secret]"}'


def test_a_secret_is_masked_when_it_is_trimmed_or_has_passed_through_a_terminal():
    assert Redactor(["hunter2\r", "first\nsecond\n"]).text("(hunter2) (first\r\nsecond)") == "([secret]) ([secret])"
