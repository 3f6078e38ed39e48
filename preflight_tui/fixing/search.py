"""Reducing candidates to a set from which nothing can be dropped, in at most two more trials than there are of them."""

from collections.abc import Callable, Sequence

from preflight_tui.advice.grant import Grant

Grants = tuple[Grant, ...]


def smallest(candidates: Sequence[Grant], passes: Callable[[Grants], bool]) -> Grants | None:
    """None if nothing was found to pass."""
    everything = tuple(candidates)
    if passes(everything):
        return _reduced(everything, passes)
    # One that takes something away may have spoiled the trial. So the others are tried without them, and then each
    # of them alone.
    harmless = tuple(grant for grant in everything if not grant.may_harm)
    if harmless == everything:
        return None
    if passes(harmless):
        return _reduced(harmless, passes)
    alone = ((grant,) for grant in everything if grant.may_harm and len(everything) > 1)
    return next(filter(passes, alone), None)


def _reduced(passing: Grants, passes: Callable[[Grants], bool]) -> Grants:
    for grant in reversed(passing):
        fewer = tuple(other for other in passing if other is not grant)
        if passes(fewer):
            passing = fewer
    return passing
