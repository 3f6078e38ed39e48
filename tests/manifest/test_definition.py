import json

import pytest

from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.definition import read_definition
from preflight_tui.manifest.parsing import parse_export, parse_manifest
from tests.support.projects import check

PIN = {"path": "a/b", "type": "file", "mode": "0644", "size": 1, "sha256": "ab" * 32}
YAML = "version: 2\nchecks:\n- id: a\n  phase: build\n  execution: runner\n  recovery: Mend a.\n  argv: {}\n"


def document(*checks, **fields):
    return json.dumps({"version": 2, "checks": list(checks) or [check("a", "true")]} | fields, indent=1)


@pytest.fixture
def read(tmp_path):
    def read(text, suffix="json", settings=None):
        (tmp_path / f"m.{suffix}").write_bytes(text if isinstance(text, bytes) else text.encode())
        if settings is not None:
            (tmp_path / "preflight.settings.yaml").write_text(settings)
        return read_definition(tmp_path, f"m.{suffix}").definition

    return read


@pytest.fixture
def problems(read):
    def problems(*arguments, **options):
        with pytest.raises(UnusableError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return problems


def test_defaults(read):
    definition = read(document())
    (only,) = definition.manifest.checks
    assert (only.reuse, only.timeout_seconds, definition.settings.jobs) == (None, 120, 4)
    assert only.contract.data() == {"kind": "command"}


def test_json_and_yaml_with_a_bom_and_crlf_mean_the_same(read):
    clean = read(document()).manifest
    assert read("\ufeff" + document().replace("\n", "\r\n")).manifest == clean
    assert read("\ufeff" + YAML.format('["true"]').replace("\n", "\r\n"), "yaml").manifest == clean


@pytest.mark.parametrize("mode", ["0644", "644", 420])
def test_an_input_is_normalised(read, mode):
    spelled = PIN | {"path": "./a//b", "mode": mode, "sha256": "AB" * 32, "note": "ignored"}
    assert read(document(inputs=[spelled])).manifest.inputs[0].data() == PIN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (document().replace('"checks"', '"checks": [], "checks"'), "the key 'checks' is repeated"),
        (document(check("a", "x"), check("a", "y")), "the id 'a' is repeated"),
        ('{"version": 2,\n"checks": [],\n}', "line 2: JSON allows no trailing comma"),
        ('{\n// note\n"version": 2}', "line 2, column 1: JSON allows no comments"),
        (document().encode("utf-16"), "is not UTF-8"),
        (f"```json\n{document()}\n```", "Markdown fence"),
        ("", "checks: is required"),
        ("[]", "must be a mapping"),
        (document(version=3), "version: must be 1 or 2"),
        (document(version=True), "version: must be the number"),
        (document(checks=[]), "checks: must not be empty"),
        (
            document(check("a") | {"argv": "pytest -q"}),
            'checks[0].argv: must be a list, not a shell line. Write ["pytest", "-q"]',
        ),
        (document(check("a")), "checks[0].argv: must not be empty"),
        (document(check("a", "x", "")), "checks[0].argv[1]: must not be empty"),
        (document(check("a", "x\0")), "checks[0].argv[0]: holds a NUL"),
        (document(check("a", "\ud800")), "checks[0].argv[0]: "),
        (document(check("../a", "x")), "checks[0].id: "),
        (document(check("a\n", "x")), "checks[0].id: "),
        (document(check("a", "x", recovery=" ")), "checks[0].recovery: is blank"),
        (document(check("a", "x", timeout=5)), "Did you mean 'timeout_seconds'?"),
        (document(check("a", "x", timeout_seconds=0)), "checks[0].timeout_seconds: must be greater than 0"),
        (document(check("a", "x", timeout_seconds=float("inf"))), "must be a finite number"),
        (document(check("a", "x", reuse="false")), "checks[0].reuse: must be true or false"),
        (document().replace('"execution": "runner",', ""), "checks[0].execution: is required in version 2"),
        (document(version=1), "checks[0].execution: needs version 2"),
        (document(version=1, runtime_files=["a"]), "runtime_files[0]: must be absolute in version 1"),
        (document(runtime_files=["../a"]), "runtime_files[0]: "),
        (document(inputs=[PIN, PIN | {"path": "a//b"}]), "the path 'a/b' is repeated"),
        (document(inputs=[PIN | {"path": "/a"}]), "inputs[0].path: "),
        (document(inputs=[PIN | {"path": "a\\b"}]), "has a backslash"),
        (document(inputs=[PIN | {"mode": "4755"}]), "inputs[0].mode: "),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_a_faulty_json_manifest_is_refused_by_place(problems, text, message):
    assert message in problems(text)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("[tool, no]", "checks[0].argv[1]: must be text, but was read as false. Quote it."),
        ("[sleep, 5]", "checks[0].argv[1]: must be text, but was read as 5. Quote it."),
        ("[{python}, x]", 'checks[0].argv[0]: must be text, but YAML reads braces as a mapping. Quote it: "{python}"'),
        (
            f"[x]\ninputs: [{json.dumps(PIN | {'mode': 644})}]",
            'inputs[0].mode: 644 is read as a decimal number. Quote it: "0644"',
        ),
        ("[x]\n  argv: [y]", "line 8: the key 'argv' is repeated"),
        ("[x]\n\treuse: false", "line 8: "),
        ("[x]\n  reuse:\xa0false\n  timeout_seconds: 5", "U+00A0 is not a plain space"),
        ("[x, ~]", "checks[0].argv[1]: has no value"),
        ("[!!bool maybe]", "Remove the tag"),
        ("!!python/object/apply:os.getpid []", "line 7: is not valid YAML"),
    ],
)
def test_a_faulty_yaml_manifest_is_refused_by_place(problems, argv, message):
    assert message in problems(YAML.format(argv), "yaml")


def test_the_faults_of_both_files_come_at_once(problems):
    text = document(check("a", "x", phase="test"), check("a", "x", timeout_seconds="5"))
    lines = problems(text, settings="job: 2\nlink: [.git]\n").splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        ["m.json", "checks[0].phase"],
        ["m.json", "checks[1].timeout_seconds"],
        ["m.json", "checks"],
        ["preflight.settings.yaml", "link[0]"],
        ["preflight.settings.yaml", "job"],
    ]


@pytest.mark.parametrize("name", ["m.json", "m.yaml"])
@pytest.mark.parametrize("version", ["3", "0", "2.1", '"next"'])
@pytest.mark.parametrize("parse", [parse_manifest, parse_export])
def test_an_unknown_version_is_the_only_fault(parse, version, name):
    with pytest.raises(UnusableError) as caught:
        parse(f'{{"version": {version}, "checks": [{{"run": 1}}], "stages": 1, "stages": 2}}', name)
    [problem] = caught.value.problems
    assert problem.startswith(f"{name}: version: ")


def test_known_text_is_not_parsed_again_unless_its_syntax_is_another(read, tmp_path):
    text = YAML.format('["true"]')
    known = read(text, "yaml")
    assert read_definition(tmp_path, "m.yaml", known).definition.manifest is known.manifest
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(UnusableError, match="not valid JSON"):
        read_definition(tmp_path, "m.json", known)


@pytest.mark.parametrize("suffix", ["yml", "json"])
def test_settings_under_another_suffix_are_not_silently_left_out(problems, tmp_path, suffix):
    (tmp_path / f"preflight.settings.{suffix}").write_text("{}")
    assert f"preflight.settings.{suffix}: is not read. Rename it to preflight.settings.yaml" in problems(document())


def test_exclusive_must_name_a_check(problems):
    assert "exclusive[0]: no check has the id 'b'" in problems(document(), settings="exclusive: [b]")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99))
TOO_MUCH = {
    "8 MiB": lambda: (document() + " " * (8 << 20), "json"),
    "limit of 1,000 entries": lambda: (document(*(check(f"c{n}", "x") for n in range(1001))), "json"),
    "limit of 20,000 entries": lambda: (document(inputs=[PIN | {"path": f"f{n}"} for n in range(20_001)]), "json"),
    "nests too deeply": lambda: ("[" * 100_000, "json"),
    "limit of 50 levels": lambda: ("[" * 1_000_000, "yaml"),
    "limit of 400,000 values": lambda: (BOMB, "yaml"),
    "once aliases are expanded": lambda: ("&a [*a]", "yaml"),
    "more faults": lambda: (document(runtime_files=[0] * 20_000), "json"),
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_a_limit_is_named(problems, message):
    assert message in problems(*TOO_MUCH[message]())


def test_the_limits_themselves_are_allowed(read):
    checks, pins = (check(f"c{n}", "x") for n in range(1000)), [PIN | {"path": f"f{n}"} for n in range(20_000)]
    manifest = read(document(*checks, inputs=pins)).manifest
    assert (len(manifest.checks), len(manifest.inputs)) == (1000, 20_000)
