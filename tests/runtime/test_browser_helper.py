import hashlib
import json
import os
import shutil
import subprocess

import psutil
import pytest

from tests.support.projects import ROOT, find_chromium, real_part

pytestmark = pytest.mark.real_parts

MARKER = "AUTOCODE_PREREQUISITE="
FONT = "node_modules/@fontsource/inter/files/inter-latin-400-normal.woff2"
LOADED = {"id": "list-loaded", "selector": "#list", "attribute": "data-loaded", "equals": "true"}
CONFIG = {
    "viewport": {"width": 200, "height": 100, "device_scale_factor": 2},
    "canvas": {"alpha": "composite", "background": "#FF8000"},
    "fixture": "fixture.cjs",
    "fonts": [{"family": "Inter", "path": "fonts/Inter.woff2"}],
    "ready": [LOADED],
}
SHOW = "await page.setContent('<p id=list data-loaded=true>Cart</p>');"


class Probe:
    def __init__(self, scratch):
        self.scratch = scratch
        real = find_chromium(whole=False)
        # The real browser, behind a script that notes its pid and keeps it on loopback.
        loopback = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
        script = f'#!/bin/sh\necho $$ > browser.pid\nexec "{real}" {loopback} "$@"\n'
        self.executable = scratch.write("bin/chromium", script)
        self.executable.chmod(0o755)
        scratch.write("fonts/Inter.woff2", real_part(FONT).read_bytes())
        (scratch.root / "node_modules").symlink_to(real_part("node_modules"))
        self.env = {
            **scratch.env,
            "HOME": str(scratch.root.parent),
            "PATH": f"{self.executable.parent}{os.pathsep}{os.environ['PATH']}",
            "PLAYWRIGHT_BROWSERS_PATH": str(scratch.root / "no-browsers"),
        }

    def start(self, setup=SHOW, teardown="", source=None, **changes):
        self.scratch.write(
            "fixture.cjs",
            f"exports.setup = async ({{page, context}}) => {{ {setup} }};\n"
            f"exports.teardown = async ({{context}}) => {{ process.stdout.write('torn down'); {teardown} }};",
        )
        source = source or json.dumps({**CONFIG, **changes}, indent=1)
        self.scratch.write("browser.json", source.replace("\n", "\r\n").encode("utf-8-sig"))
        return subprocess.Popen(
            [shutil.which("node"), ROOT / "runtime/autocode_preflight_browser.cjs", "browser.json"],
            cwd=self.scratch.root,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def finish(self, process):
        self.output = process.communicate()[0]
        [line] = [line for line in self.output.splitlines() if line.startswith(MARKER)]
        result = json.loads(line.removeprefix(MARKER))
        assert process.returncode == {"READY": 0, "BLOCKED": 1}[result["status"]]
        if result["launched"]:
            assert not psutil.pid_exists(int((self.scratch.root / "browser.pid").read_text()))
            assert "torn down" in self.output
        return result

    def run(self, *args, **changes):
        return self.finish(self.start(*args, **changes))


@pytest.fixture
def probe(scratch):
    return Probe(scratch)


def test_it_reports_what_it_observed_of_a_served_page(probe):
    setup = """
        const html = `<p id=list data-loaded=false>Cart</p>
            <script>fetch('/items').then(() => list.dataset.loaded = true)</script>`;
        const server = require('node:http').createServer((_, response) =>
            response.writeHead(200, {'content-type': 'text/html'}).end(html));
        await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
        await page.goto(`http://127.0.0.1:${server.address().port}/`, {waitUntil: 'commit'});
    """
    teardown = """
        const fonts = await context.pages()[0].evaluate(() => [...document.fonts].map((face) => face.status));
        require('node:assert').deepEqual(fonts, ['loaded']);
    """
    assert probe.run(setup, teardown) == {
        "kind": "prerequisite",
        "status": "READY",
        "setup": True,
        "teardown": True,
        "launched": True,
        "captured": True,
        "viewport": CONFIG["viewport"],
        "canvas": CONFIG["canvas"],
        "fonts": ["Inter"],
        "ready": ["list-loaded"],
        "font_sources": [{**CONFIG["fonts"][0], "sha256": hashlib.sha256(real_part(FONT).read_bytes()).hexdigest()}],
        "capture": {"width": 400, "height": 200, "top_left": "#ff8000ff"},
    }


def test_preserved_alpha_at_a_fractional_ratio_with_two_files_of_a_family(probe):
    probe.scratch.write("fonts/Bold.woff2", real_part(FONT).read_bytes())
    viewport = {"width": 203, "height": 107, "device_scale_factor": 1.1}
    result = probe.run(
        canvas={"alpha": "preserve", "background": None},
        viewport=viewport,
        fonts=[*CONFIG["fonts"], {"family": "Inter", "path": "./fonts/Bold.woff2"}],
        executable="bin/chromium",
    )
    assert (result["status"], result["viewport"], result["fonts"]) == ("READY", viewport, ["Inter"])
    assert result["capture"] == {"width": 223, "height": 118, "top_left": "#00000000"}
    assert [source["path"] for source in result["font_sources"]] == ["fonts/Inter.woff2", "fonts/Bold.woff2"]


def test_a_condition_that_times_out_gives_the_value_last_seen(probe):
    result = probe.run(SHOW.replace("true", "false"), readiness_timeout_ms=1500, executable="chromium")
    assert result["errors"] == [
        'ready[list-loaded]: data-loaded of #list was not "true" within 1500 ms; last seen "false"'
    ]
    assert (result["ready"], result["captured"], result["teardown"]) == ([], False, True)


def test_a_file_that_is_no_font_blocks(probe):
    probe.scratch.write("fonts/Inter.woff2", "version https://git-lfs")
    result = probe.run(executable=str(probe.executable))
    [error] = result["errors"]
    assert error.startswith("fonts[Inter]: the browser cannot use fonts/Inter.woff2 as a font")
    assert (result["fonts"], result["font_sources"]) == ([], [])


def test_a_viewport_changed_by_the_fixture_is_reported_as_found(probe):
    result = probe.run(SHOW + "await page.setViewportSize({width: 300, height: 100});")
    assert result["viewport"] == {"width": 300, "height": 100, "device_scale_factor": 2}
    assert result["errors"] == ["viewport: expected 200x100 at ratio 2, found 300x100 at ratio 2"]


def test_a_failed_teardown_blocks_a_good_capture(probe):
    result = probe.run(teardown="throw new Error('still busy');")
    assert (result["captured"], result["teardown"]) == (True, False)
    assert result["errors"] == ["teardown: still busy"]


@pytest.mark.parametrize(
    "setup",
    [
        "throw new Error('no server');",
        "await new Promise(() => setImmediate(() => { throw new Error('no server'); }));",
    ],
)
def test_a_failed_setup_is_still_torn_down(probe, setup):
    result = probe.run(setup)
    assert (result["setup"], result["teardown"], result["errors"]) == (False, True, ["setup: no server"])
    assert "fixture.cjs:1" in probe.output


def test_a_hanging_setup_is_cleaned_up_when_terminated(probe):
    process = probe.start("console.log('hanging'); await new Promise(() => {});")
    assert process.stdout.readline() == "hanging\n"
    process.terminate()
    assert probe.finish(process)["errors"] == ["setup: still running when SIGTERM arrived"]


def test_with_no_browser_it_says_how_to_get_one(probe):
    probe.env["PATH"] = str(probe.scratch.root / "fonts")
    [error] = probe.run()["errors"]
    assert error.startswith("launch: Playwright has no browser")


def test_playwright_comes_from_the_project_only(probe):
    (probe.scratch.root / "node_modules").unlink()
    [error] = probe.run()["errors"]
    assert error.startswith("playwright_module: playwright is not among the packages")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"executable": "bin/gone"}, "executable: bin/gone is not an executable file"),
        ({"fixture": "browser.json"}, "fixture: browser.json must export async setup and teardown"),
        ({"source": '{"fonts": [],\n"fonts": []}'}, 'browser.json: line 2: the key "fonts" is repeated'),
        ({"source": '{"fonts":\n["a,]",\n]}'}, "browser.json: line 2: remove the trailing comma"),
        ({"source": '{"fixture": "a//b"\n// why\n}'}, "browser.json: line 2: JSON allows no comments"),
        ({"source": "[]"}, "browser.json: the config: must be an object"),
    ],
)
def test_bad_input_blocks_before_any_launch(probe, changes, message):
    result = probe.run(**changes)
    [error] = result["errors"]
    assert error.startswith(message)
    assert not (probe.scratch.root / "browser.pid").exists()


def test_every_bad_key_is_named_at_once(probe):
    result = probe.run(
        viewport={"width": "200", "height": 100},
        canvas={"alpha": "preserve", "background": "#ffffff"},
        fonts=[{"family": "Inter", "path": "../Inter.woff2"}],
        ready=[LOADED, LOADED],
        timeout=5,
    )
    assert [error.split(": ")[1] for error in result["errors"]] == [
        "viewport.device_scale_factor",
        "viewport.width",
        "canvas.background",
        "fonts[0].path",
        "ready[1]",
        "timeout",
    ]
