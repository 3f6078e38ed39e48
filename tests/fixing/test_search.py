from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.advice.grant import Grant
from preflight_tui.fixing.trials import smallest


@given(st.lists(st.sampled_from(["needed", "idle", "idle but risky", "harmful"]), max_size=8), st.booleans())
def test_it_keeps_exactly_what_is_needed_within_its_budget(kinds, has_real_bug):
    grants = [Grant(str(n), kind, may_harm=kind in ("idle but risky", "harmful")) for n, kind in enumerate(kinds)]
    needed, trials = tuple(grant for grant in grants if grant.effect == "needed"), []

    def passes(tried):
        trials.append(tried)
        is_spoiled = any(grant.effect == "harmful" for grant in tried)
        return not has_real_bug and not is_spoiled and all(grant in tried for grant in needed)

    assert smallest(grants, passes) == (None if has_real_bug else needed)
    assert len(trials) <= len(grants) + 2


def test_of_two_that_would_do_the_narrower_is_kept():
    narrow, wide = Grant("narrow", ""), Grant("wide", "")
    assert smallest([narrow, wide], bool) == (narrow,)


def test_a_risky_candidate_is_found_beside_a_harmful_one():
    needed, harmful = Grant("needed", "", may_harm=True), Grant("harmful", "", may_harm=True)
    assert smallest([harmful, needed], lambda tried: needed in tried and harmful not in tried) == (needed,)
