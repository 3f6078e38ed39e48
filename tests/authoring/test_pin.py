"""`preflight pin` and `preflight split`."""

import hashlib
import json
import os
import stat

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.authoring.splicing import with_inputs
from preflight_tui.manifest.manifest import Input
from tests.support.projects import MANIFEST, check
from tests.support.visual_task import ASSET, CONTEXT, EXPORT, FONT, LFS_POINTER, PARTS, SCREENSHOT, copy_example, unpin
from tests.support.visual_task import MANIFEST as YAML

OLD, NEW = "0" * 64, hashlib.sha256(b"new").hexdigest()
CHECKS = 'checks: [{id: a, phase: build, execution: runner, argv: ["true"], recovery: "é 🙂"}]'


def entry(path, sha256=NEW, size=3):
    return {"path": path, "type": "file", "mode": "0644", "size": size, "sha256": sha256}


def flow(path, sha256=NEW):
    return f'{{path: "{path}", type: "file", mode: "0644", size: 3, sha256: "{sha256}"}}'


def block(path, sha256=NEW, indent="  "):
    return f"{indent}- " + flow(path, sha256)[1:-1].replace(", ", f"\n{indent}  ")


def spliced(text, *, as_yaml):
    """Refresh every input, and add b and c."""
    old = [Input.from_data(each) for each in (yaml.safe_load if as_yaml else json.loads)(text).get("inputs", [])]
    new = [Input(**entry(path)) for path in (*(each.path for each in old), "b", "c")]
    return with_inputs(text, old, new, as_yaml=as_yaml)


A, B, C = flow("a", OLD), flow("b"), flow("c")
BLOCKS, BARE = ("".join(f"{block(path, NEW, indent)}\n" for path in "bc") for indent in ("  ", ""))
LAYOUTS = {
    "no inputs": ("version: 2  # two\n%s# é\nCHECKS\n", "", f"inputs:\n  - {B}\n  - {C}\n"),
    "no inputs, no last newline": ("CHECKS\nversion: 2%s", "", f"\ninputs:\n  - {B}\n  - {C}"),
    "empty": ("version: 2\nCHECKS\ninputs:%s\n", " []  # none", f"  # none\n  - {B}\n  - {C}"),
    "empty around a comment": ("version: 2\ninputs: [  # none\n  %s]\nCHECKS\n", "", f"{B}, {C}"),
    "flow items": (f"CHECKS\nversion: 2\ninputs:\n    - {A}  # 🙂\n%s# end\n", "", f"    - {B}\n    - {C}\n"),
    "block items": (f"CHECKS\ninputs:\n{block('a', OLD)}  # a\n%s\n# v\nversion: 2\n", "", BLOCKS),
    "no indent": (f"inputs:\n{block('a', OLD, '')}\n%sversion: 2\nCHECKS", "", BARE),
    "a note last": (f"inputs:\n{block('a', OLD)}\n    note: |\n      - x\n%sversion: 2\nCHECKS", "", BLOCKS),
    "a list last": (f"inputs:\n{block('a', OLD)}\n    tags:\n      - x\n%s# v\nversion: 2\nCHECKS", "", BLOCKS),
    "anchored": (f"inputs: &all\n  - {A}\n%sversion: 2\nCHECKS", "", f"  - {B}\n  - {C}\n"),
    "flow list": (f"version: 2\nCHECKS\ninputs: [{A}%s]\n", "", f", {B}, {C}"),
    "flow lines": (f"version: 2\nCHECKS\ninputs: [\n  {A}%s\n]\n", "  # a", f",  # a\n  {B},\n  {C}"),
    "flow lines, last comma": (f"version: 2\nCHECKS\ninputs: [\n  {A},  # a\n%s]\n", "", f"  {B},\n  {C},\n"),
    "flow document": ("---\n{version: 2, %sCHECKS}\n...\n", "", f'"inputs": [{B}, {C}], '),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(("frame", "before", "after"), LAYOUTS.values(), ids=LAYOUTS)
def test_yaml_changes_only_where_it_must(frame, before, after, ending):
    old, new = ((frame % middle).replace("CHECKS", CHECKS).replace("\n", ending) for middle in (before, after))
    assert spliced(old, as_yaml=True) == new.replace(OLD, NEW)


STYLES = {
    "compact": {"separators": (",", ":")},
    "one line": {},
    "two spaces": {"indent": 2},
    "four spaces, unescaped": {"indent": 4, "ensure_ascii": False},
    "tabs": {"indent": "\t"},
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("inputs", [None, [], [entry("z", OLD), entry("a", OLD, 9)]], ids=["missing", "empty", "two"])
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_json_reads_as_if_its_own_formatter_had_written_it(style, inputs, ending):
    def written(inputs):
        checks = [check("a", "true", recovery='é 🙂 "\\/ \x7f\u2028 # x')]
        data = {"version": 2, **({} if inputs is None else {"inputs": inputs}), "checks": checks}
        return f"{json.dumps(data, **style)}\n".replace("\n", ending)

    paths = [*(each["path"] for each in inputs or ()), "b", "c"]
    assert spliced(written(inputs), as_yaml=False) == written([entry(path) for path in paths])


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0/\\"), min_size=1).map("x{}".format), st.booleans())
def test_any_file_name_reads_back(name, as_yaml):
    text = with_inputs('{"version": 2, "checks": []}', [], [Input(**entry(name))], as_yaml=as_yaml)
    assert (yaml.safe_load if as_yaml else json.loads)(text)["inputs"] == [entry(name)]


def inputs_of(project, name=MANIFEST):
    return yaml.safe_load((project.root / name).read_bytes())["inputs"]


def test_it_adds_then_refreshes_and_approves_nothing(project):
    project.manifest(check("a", "true"))
    assert project.check().code == 0
    for name in ("z.txt", "é.txt"):
        project.write(name, "new", 0o644)

    assert project.run("pin", "é.txt", "./z.txt", "é.txt").out.splitlines()[:-1] == ["added é.txt", "added z.txt"]
    assert inputs_of(project) == [entry("é.txt"), entry("z.txt")]
    assert project.check().code == 1
    assert project.check("--approve").code == 0

    project.write("z.txt", "old", 0o755)
    project.write("é.txt", "older")
    assert project.run("pin", "z.txt").out.splitlines()[:-1] == ["refreshed z.txt (mode, sha256)"]
    assert project.run("pin").out.splitlines()[:-1] == ["refreshed é.txt (size, sha256)"]
    assert project.check("--approve").code == 0


def test_the_files_bom_line_ends_mode_and_link_survive(project):
    kept = f"{{path: a, note: ü, type: file, mode: 420, size: 3, sha256: {NEW.upper()}}}"
    text = f"\ufeff# 🙂\nversion: 2\ninputs:\n  - {kept}\n%s{CHECKS}\n"
    real = project.write("shared/real.txt", (text % "").replace("\n", "\r\n"), 0o640)
    (project.root / "preflight.yml").symlink_to(real)
    for name in "ab":
        project.write(name, "new", 0o644)

    assert project.run("pin", "a", "b").out.splitlines()[:-1] == ["added b"]

    assert real.read_bytes().decode() == (text % f"  - {B}\n").replace("\n", "\r\n")
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert (project.root / "preflight.yml").is_symlink()
    assert os.listdir(real.parent) == ["real.txt"]


def test_the_file_keeps_its_owner_and_a_read_only_one_is_refused(project):
    """Root can give the file to anybody. Another user can give it only to one of their own groups."""
    manifest = project.manifest(check("a", "true"))
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max([os.getegid(), *os.getgroups()]))
    os.chown(manifest, *owner)
    for name in "abc":
        project.write(name)
    assert project.run("pin", "a").code == 0
    assert (manifest.stat().st_uid, manifest.stat().st_gid) == owner

    (other_name := project.outside / "other-name").hardlink_to(manifest)
    assert project.run("pin", "b").code == 0
    assert len(inputs_of(project)) == 2 and other_name.samefile(manifest)

    manifest.chmod(0o444)
    refused = project.run("pin", "c")
    assert (refused.code, "is read-only" in refused.err, len(inputs_of(project))) == (2, True, 2)


def test_an_input_is_added_after_one_that_ends_in_an_alias(project):
    text = "version: 2\ninputs:\n- path: a\n  mode: '0644'\n  size: 0\n  note: &kind file\n"
    text += f"  sha256: '{'0' * 64}'\n  type: *kind\n"
    checks = f"checks: {json.dumps([check('a', 'true')])}\n"
    manifest = project.write("preflight.yaml", checks + text)
    project.write("b")
    assert project.run("pin", "b").code == 0
    assert manifest.read_text().startswith(f'{checks}{text}- path: "b"')


def test_a_folder_means_its_source_without_the_approved_documents(project):
    project.manifest(check("a", "true"))
    project.settings(plan="./qualification/plan.json")
    project.write(".gitignore", "*.log\n")
    for name in ("plan.json", "z", "deep/a", "run.log", "old.pyc", "__pycache__/a", "gone"):
        project.write(f"qualification/{name}")
    project.commit()
    (project.root / "qualification/gone").unlink()

    assert project.run("pin", "qualification/").code == 0

    assert [each["path"] for each in inputs_of(project)] == ["qualification/deep/a", "qualification/z"]


def test_paths_start_where_the_command_is_run_or_at_dash_c(project):
    project.manifest(check("a", "true"))
    for name in ("sub/a", "sub/b"):
        project.write(name)

    project.run("pin", "a", cwd=project.root / "sub")
    project.run("-C", project.root, "pin", "sub/b", cwd=project.outside)

    assert [each["path"] for each in inputs_of(project)] == ["sub/a", "sub/b"]


def test_design_adds_all_that_the_design_needs(project):
    unpin(copy_example(project), "")
    assert project.run("pin", "--design").code == 0
    assert [each["path"] for each in inputs_of(project, YAML)] == [EXPORT, *PARTS, SCREENSHOT, ASSET, CONTEXT, FONT]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("absent", "absent does not exist"),
        ("link", "link is not a regular, readable file"),
        ("pipe", "pipe is not a regular, readable file"),
        ("pointer", "pointer is a Git LFS pointer, not the file's content. Run `git lfs pull`"),
        ("empty", "empty has no files"),
        ("../outside/home", "outside the project"),
        ("a\\b", "a name or mode that a manifest can't hold"),
        (MANIFEST, "covered by the approval"),
        ("--design", "the manifest has no design"),
    ],
    ids=range(9),
)
def test_one_fault_leaves_the_manifest_untouched(project, argument, message):
    manifest = project.manifest(check("a", "true"))
    before = manifest.read_bytes()
    for name in ("good", "a\\b"):
        project.write(name)
    project.write("pointer", LFS_POINTER)
    (project.root / "link").symlink_to("good")
    (project.root / "empty").mkdir()
    os.mkfifo(project.root / "pipe")

    outcome = project.run("pin", "good", argument)

    assert outcome.code == 2 and message in outcome.err, outcome
    assert manifest.read_bytes() == before


@pytest.mark.parametrize(
    "inputs",
    [f"inputs:\n  - &a {A}\n  - {{<<: *a, path: b}}", f"<<: {{inputs: [{A}]}}"],
    ids=["a shared value", "a merged key"],
)
def test_yaml_that_an_edit_would_change_elsewhere_is_refused(project, inputs):
    text = f"version: 2\n{inputs}\n{CHECKS}\n"
    manifest = project.write(YAML, text)
    project.write("a", "new")

    outcome = project.run("pin", "a")

    assert outcome.code == 2 and "can't be edited safely" in outcome.err, outcome
    assert manifest.read_text() == text
    assert os.listdir(manifest.parent) == [manifest.name]


def test_split_prints_paths_that_the_manifest_can_take(project):
    context = "🙂é\r\n" * 300
    source = project.write("context.json", "\ufeff" + json.dumps(context))
    arguments = ("-C", project.root, "split", "context.json", "--encoding", "json-string", "--output", "parts")

    report = project.run(*arguments, cwd=project.outside).report

    parts = ["parts/part-0000.txt", "parts/part-0001.txt"]
    assert report == {"source_sha256": hashlib.sha256(source.read_bytes()).hexdigest(), "parts": parts}
    assert "".join((project.root / part).read_bytes().decode() for part in parts) == context
    again = project.run(*arguments)
    assert (again.code, again.out) == (2, "")
    assert again.err.startswith("preflight split: error: parts: is not an empty folder")


def test_a_folder_names_its_pinned_files_that_have_gone(project):
    project.manifest(check("a", "true"))
    project.write("spec/kept")
    gone = project.write("spec/gone")
    project.run("pin", "spec")
    gone.unlink()
    outcome = project.run("pin", "spec")
    assert (outcome.code, "spec/gone does not exist" in outcome.err) == (2, True)


def test_the_file_behind_a_linked_manifest_cannot_be_pinned(project):
    manifest = project.manifest(check("a", "true"))
    manifest.symlink_to(manifest.rename(project.root / "real.json"))
    assert "can't be pinned" in project.run("pin", "real.json").err
