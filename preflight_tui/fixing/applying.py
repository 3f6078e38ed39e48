"""Writing and approving a change to the operator's files, once they have seen it and said yes."""

from collections.abc import Mapping
from contextlib import ExitStack

from preflight_tui import actions
from preflight_tui.authoring.splicing import save_text
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.fixing.proposal import Proof
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.difference import changes
from preflight_tui.manifest.parsing import read_text
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run


class Rewrite(Record):
    name: str
    old: str
    """It is empty for a file that is not there."""
    new: str


def apply(run: Run, proof: Proof) -> None:
    assert proof.text is not None
    before = proof.proposal.definition
    rewrite = Rewrite(before.settings_path, proof.proposal.text, proof.text)
    write_and_approve(run, before, before.but(settings=proof.settings, has_settings=True), {"settings": rewrite})


def write_and_approve(run: Run, before: Definition, after: Definition, rewrites: Mapping[str, Rewrite]) -> None:
    """`rewrites` goes by the definition's fields. This wakes held launches, and the caller checks again."""
    reviewed, files = review(run), [(run.root / each.name, each) for each in rewrites.values()]
    is_as_read = all((read_text(path, each.name) if path.exists() else "") == each.old for path, each in files)
    if reviewed.changes or changes(before, reviewed.definition) or not is_as_read:
        raise UnusableError("The manifest or the settings changed meanwhile, so nothing was written. Try again.")
    with ExitStack() as undoing:
        for path, each in files:
            save_text(path, each.name, each.new)
            undoing.callback(save_text, path, each.name, each.old)
        undoing.pop_all()
    # The approval is made from what was shown, and not from the disk, where something else may have been written since.
    texts = {field: mark for field, mark in before.texts.items() if field not in rewrites}
    actions.approve(run, after.but(texts=texts))
    if not run.paused_in():
        actions.lift_pause(run)
