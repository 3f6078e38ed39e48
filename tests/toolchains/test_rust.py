import hashlib
import io
import json
import os
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.projects import check
from tests.support.reports import hint

pytestmark = pytest.mark.real_parts

BUILDS = "cargo-tests-build"


def package(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}\n'


def with_rust(project, files):
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.write_all({".gitignore": "target/\n", **files})


def test_init_covers_every_member_and_blocks_on_what_does_not_compile(shop):
    cart = package("cart", '[dependencies]\nshop = { path = ".." }')
    files = {"Cargo.toml": package("shop", '[workspace]\nmembers = ["cart"]'), "src/lib.rs": "pub fn open() {}"}
    with_rust(shop, files | {"cart/Cargo.toml": cart, "cart/tests/it.rs": "#[test] fn it() { shop::open() }"})
    assert "cargo generate-lockfile" in shop.run("init").out
    shop.output("cargo", "generate-lockfile")
    assert shop.check().code == 0

    shop.write("cart/Cargo.toml", package("cart"))
    shop.output("cargo", "generate-lockfile")
    assert "cargo add shop" in hint(shop.check(), BUILDS)
    shop.write("cart/tests/it.rs", "fn broken(")
    outcome = shop.check()
    assert outcome[BUILDS]["status"] == "BLOCKED" and "cart/tests/it.rs" in outcome.out


@pytest.mark.parametrize("way", ["variable", "configuration"])
def test_a_shared_target_folder_does_not_answer_for_the_copy(shop, way):
    reads = '#[test] fn it() { std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/rates.csv")).expect("rates.csv"); }'
    files = {"Cargo.toml": package("shop"), "tests/it.rs": reads, "rates.csv": ""}
    with_rust(shop, files | {".gitignore": "Cargo.lock\nrates.csv\n"})
    target = shop.outside / "target"
    if way == "variable":
        shop.env["CARGO_TARGET_DIR"] = str(target)
    else:
        shop.write(shop.home / ".cargo/config.toml", f'[build]\ntarget-dir = "{target}"\n')
    shop.manifest(check("tests", "cargo", "test"))
    outcome = shop.check()
    assert [probe["status"] for probe in outcome["tests"]["probes"]] == ["READY", "BLOCKED"]
    assert "seems to need rates.csv" in hint(outcome, "tests")
    assert not any(".preflight" in path.read_text() for path in target.glob("debug/deps/*.d"))


def test_path_dependencies_beside_the_repository_are_reached_and_bound(shop):
    with_rust(
        shop,
        {
            "Cargo.toml": package("shop", '[dependencies]\ncommon = { path = "../common" }'),
            "src/lib.rs": "pub use common::open;",
            "../common/Cargo.toml": package("common", "[dependencies.base]\npath = '../base'"),
            "../common/src/lib.rs": "pub use base::open;",
            "../base/Cargo.toml": package("base"),
            "../base/src/lib.rs": "pub fn open() {}",
        },
    )
    shop.output("cargo", "generate-lockfile")
    shop.run("init")
    assert shop.check().code == 0
    shop.write("../base/src/lib.rs", "")
    assert shop.check()[BUILDS]["status"] == "BLOCKED"
    (shop.root.parent / "common").rename(shop.root.parent / "gone")
    assert "common is not at the `path`" in hint(shop.check(), BUILDS)


def test_an_excluded_crate_gets_the_true_cause_and_a_fix_that_works(shop):
    workspace = '[workspace]\nexclude = ["tool"]\n'
    files = {"Cargo.toml": workspace, "tool/Cargo.toml": package("tool"), "tool/src/lib.rs": ""}
    with_rust(shop, files | {".gitignore": "target/\nCargo.lock\n"})
    shop.manifest(check("tool", "cargo", "check", cwd="tool"))
    advice = hint(shop.check(), "tool")
    assert "excluded crate" in advice and '".preflight"' in advice and "copy: false" in advice
    shop.write("Cargo.toml", workspace.replace('"tool"', '"tool", ".preflight"'))
    assert shop.check().code == 0


@pytest.fixture
def registry(tmp_path):
    """A sparse registry on loopback, with the crate `coin`."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as crate:
        for name, text in {"Cargo.toml": package("coin"), "src/lib.rs": "pub fn toss() {}"}.items():
            entry = tarfile.TarInfo(f"coin-0.1.0/{name}")
            entry.size = len(text)
            crate.addfile(entry, io.BytesIO(text.encode()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        url, checksum = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(archive.getvalue()).hexdigest()
        (tmp_path / "co/in").mkdir(parents=True)
        version = {"name": "coin", "vers": "0.1.0", "deps": [], "features": {}, "cksum": checksum}
        (tmp_path / "co/in/coin").write_text(json.dumps(version))
        (tmp_path / "config.json").write_text(json.dumps({"dl": f"{url}/{{crate}}.crate"}))
        (tmp_path / "coin.crate").write_bytes(archive.getvalue())
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"sparse+{url}/"
        server.shutdown()


def test_the_setup_step_downloads_what_a_sandboxed_worker_needs(agents, registry):
    manifest = package("shop", '[dependencies]\ncoin = { version = "0.1", registry = "local" }')
    with_rust(agents, {"Cargo.toml": manifest, "src/lib.rs": "pub use coin::toss;"})
    agents.write(".cargo/config.toml", f'[registries.local]\nindex = "{registry}"\n[net]\nretry = 0\n')
    agents.output("cargo", "generate-lockfile")
    agents.settle_in()
    agents.run("init")
    assert agents.check("--phase", "build")[f"worker-{BUILDS}"]["status"] == "READY"
    next(agents.home.glob(".cargo/registry/cache/*/coin-0.1.0.crate")).unlink()
    assert "cargo fetch" in hint(agents.check("--phase", "build"), f"worker-{BUILDS}")
