"""`preflight learn`: list the lessons, have the operator pick, show the change, and write it."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence

from preflight_tui.cli.output import as_json, ask, can_ask, emit, run_of, say, says_yes
from preflight_tui.common.errors import UnusableError
from preflight_tui.learning.lessons import Lesson
from preflight_tui.learning.offer import Offer, offer_from_history, offer_from_launch
from preflight_tui.learning.wording import check_question, explanation, headline, shown_name, warnings
from preflight_tui.learning.writing import amendment, require_writable
from preflight_tui.reporting.text import BOLD, DIM, YELLOW, difference, styled
from preflight_tui.reporting.wording import WARNING_SYMBOL
from preflight_tui.verdict.run import Run


def learn_command(options: Namespace) -> int:
    if options.history and options.launch:
        raise UnusableError("--history goes by every session, so it takes no launch.")
    if options.json and options.add:
        raise UnusableError("--json only lists. Leave it out to add something.")
    run = run_of(options)
    if options.history:
        offer = offer_from_history(run, options.role, os.environ)
    else:
        offer = offer_from_launch(run, options.launch, options.role, os.environ)
    if options.json:
        emit(as_json(offer.report()))
    elif picked := _picked_by_name(run, offer, options) if options.add else _picked_from_list(run, offer):
        _add(run, offer, picked, options)
    return 0


def _picked_by_name(run: Run, offer: Offer, options: Namespace) -> list[Lesson]:
    require_writable(run, offer.teacher)
    picked = {(each.target, each.entries, each.folder): each for name in options.add for each in offer.named(name)}
    say(*(line for lesson in picked.values() for line in _lesson_lines(lesson, "+", offer)))
    return list(picked.values())


def _picked_from_list(run: Run, offer: Offer) -> list[Lesson]:
    offered = [lesson for lesson in offer.lessons if lesson.target]
    say(styled(f"{offer.title}.", BOLD), *(styled(note, YELLOW) for note in offer.notes))
    for lesson in offer.lessons:
        say(*_lesson_lines(lesson, str(offered.index(lesson) + 1) if lesson.target else "-", offer))
    if not offered:
        return []
    if not offer.teacher.definition:
        say("", "To add any of these, run `preflight init` and `preflight approve`, and then this again.")
        return []
    if not can_ask():
        say("", "Nothing was added. To pick one, run this again with `--add` and its name.")
        return []
    require_writable(run, offer.teacher)
    numbered = {str(number): lesson for number, lesson in enumerate(offered, 1)}
    while True:
        answers = dict.fromkeys(re.findall(r"[^\s,]+", ask("\nNumbers to add, or just Enter for none:")))
        if answers.keys() <= numbered.keys():
            return [numbered[answer] for answer in answers]
        say(f"Give numbers from 1 to {len(offered)}, with spaces between them.")


def _add(run: Run, offer: Offer, picked: Sequence[Lesson], options: Namespace) -> None:
    confirmed = [lesson for lesson in picked if lesson.target != "check" or _is_confirmed(lesson, options)]
    change = amendment(run, offer.teacher, confirmed)
    say("", *difference(change.changes))
    if not change.changes or not (options.add or says_yes("Write this change, and approve it?")):
        say("Nothing was added.")
        return
    change.write(run)
    names = " and ".join(rewrite.name for rewrite in change.rewrites.values())
    say(
        f"Wrote {names}, and approved the change.",
        "Run `preflight fix` to find and prove what the agent must be granted.",
    )


def _is_confirmed(lesson: Lesson, options: Namespace) -> bool:
    if options.add and options.run_at_every_launch:
        return True
    if not can_ask():
        raise UnusableError(f"{check_question(lesson)} To confirm that, add --run-at-every-launch. Nothing was added.")
    return says_yes(f"{check_question(lesson)} Add it?")


def _lesson_lines(lesson: Lesson, mark: str, offer: Offer) -> Iterator[str]:
    yield ""
    yield f"{mark:>2}  {styled(shown_name(lesson), BOLD)}  {styled(headline(lesson), DIM)}"
    yield from (f"    {line}" for line in explanation(lesson, offer.teacher.role))
    yield from (f"    {styled(f'{WARNING_SYMBOL} {warning}', YELLOW)}" for warning in warnings(lesson))
