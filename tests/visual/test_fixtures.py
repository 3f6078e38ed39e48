"""The bundled helpers run only fixtures that are pinned."""

import shutil

import pytest

from tests.support.projects import edit
from tests.support.reports import blocked
from tests.support.visual_task import CONFIG, FIXTURE, FONT, INVENTORY, copy_example, edit_check, follow, pin, unpin

PROOF = "{runtime}/autocode_preflight_proof.py"
BROKEN = "qualification/proof/broken"


def unprobed(task, name):
    entry = task.check("--only", name)[name]
    assert entry["probes"] == []
    return entry


@pytest.mark.real_parts
def test_the_printed_command_pins_all_that_the_browser_needs(task):
    unpin(task, "qualification/browser/", FONT)

    entry = unprobed(task, "cart-page")

    assert blocked(entry) == f"fixtures are not in inputs: {CONFIG}, {FIXTURE}, {FONT}"
    follow(task, entry)
    outcome = task.check("--only", "cart-page", "--approve")
    assert outcome.code == 0, outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    "argv",
    [
        ["{python}", PROOF, "--inventory", INVENTORY],
        ["{python}", PROOF, f"--inventory={{workspace}}/./{INVENTORY}"],
        ["sh", "-c", f"'{{python}}' '{PROOF}' --inventory={INVENTORY}&& echo done"],
    ],
    ids=["plain", "joined", "shell line"],
)
def test_the_printed_command_pins_all_that_the_proof_needs(task, argv):
    edit_check(task, "cart-proof", lambda check: check.update(argv=argv))
    unpin(task, INVENTORY, BROKEN)
    task.write(f"{BROKEN}/it's new.txt")

    entry = unprobed(task, "cart-proof")

    assert blocked(entry).startswith(f"fixtures are not in inputs: {INVENTORY}, ")
    assert f"{BROKEN}/it's new.txt" in entry["reason"]
    follow(task, entry)
    outcome = task.check("--only", "cart-proof", "--approve")
    assert outcome.code == 0, outcome


@pytest.mark.slow
def test_many_loose_files_are_pinned_by_their_folder(task):
    for number in range(30):
        task.write(f"{BROKEN}/data/{number}.txt")
    assert follow(task, unprobed(task, "cart-proof")) == f"preflight pin {BROKEN}"
    assert task.check("--only", "cart-proof", "--approve").code == 0


@pytest.mark.slow
def test_a_project_below_the_top_of_its_repository(project):
    task = copy_example(project.at(project.root / "packages/my app"))
    unpin(task, f"{BROKEN}/cart.py")
    assert follow(task, unprobed(task, "cart-proof")) == f"preflight pin {BROKEN}/cart.py"
    outcome = task.check("--only", "cart-proof", "--approve")
    assert outcome.code == 0, outcome


def test_a_control_behind_a_symlink_does_not_escape_its_pins(task):
    shutil.copytree(task.root / BROKEN, task.root / "unpinned")
    (task.root / "link").symlink_to("unpinned")
    edit(task, INVENTORY, lambda inventory: inventory["controls"].update(broken="link"))
    pin(task)
    assert blocked(unprobed(task, "cart-proof")).startswith("controls.broken: link has a symlink in its path")


def test_a_control_in_a_linked_folder_does_not_escape_its_pins(task):
    shutil.copytree(task.root / BROKEN, task.root / "vendor/broken")
    task.write(".gitignore", "node_modules\nvendor/\n")
    edit(task, INVENTORY, lambda inventory: inventory["controls"].update(broken="vendor/broken"))
    pin(task)
    assert blocked(unprobed(task, "cart-proof")).startswith("controls.broken: vendor/broken has no files that Git")


@pytest.mark.parametrize(
    ("path", "fault"),
    [("qualification/browser", "is not a file"), ("../outside/fixture.cjs", "is not inside the project")],
)
def test_a_fixture_that_pin_could_not_mend_is_not_sent_there(task, path, fault):
    shutil.copy(task.root / FIXTURE, task.outside)
    edit(task, CONFIG, lambda config: config.update(fixture=path))
    pin(task)
    assert blocked(unprobed(task, "cart-page")) == f"fixture: {path} {fault}, so it can't be pinned"
