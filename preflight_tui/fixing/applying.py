"""Writing and approving a proven change, once the operator has seen it and said yes."""

from preflight_tui import actions
from preflight_tui.actions import lift_pause
from preflight_tui.authoring.splicing import save_text
from preflight_tui.common.errors import UnusableError
from preflight_tui.fixing.proposal import Proof
from preflight_tui.manifest.difference import changes
from preflight_tui.manifest.parsing import read_text
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run


def apply(run: Run, proof: Proof) -> None:
    """This wakes held launches. The caller checks again."""
    assert proof.text is not None
    before, reviewed = proof.proposal.definition, review(run)
    name = before.settings_path
    text = read_text(run.root / name, name) if reviewed.disk.definition.has_settings else ""
    if reviewed.changes or changes(before, reviewed.definition) or text != proof.proposal.text:
        raise UnusableError(
            "The manifest or the settings changed during the trials, so nothing was written. Try again."
        )
    save_text(run.root / name, name, proof.text)
    # The approval is made from what was shown, and not from the disk, where something else may have been written since.
    texts = {field: mark for field, mark in before.texts.items() if field != "settings"}
    actions.approve(run, before.but(settings=proof.settings, has_settings=True, texts=texts))
    if not run.paused_in():
        lift_pause(run)
