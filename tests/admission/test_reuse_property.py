"""Whatever has happened to a project, a READY is what a fresh run would say."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.in_process import Shop
from tests.support import shell

FILES = ["app", "vendor/lib", ".env"]
SUBJECTS = {"source": "app", "linked": "vendor/lib"}


class Operator(RuleBasedStateMachine):
    """The checks depend only on their bindings, so the right verdict can be worked out from the files."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.shop = Shop(self.folder / "shop", self.folder / "outside")
        self.shop.git("init", "-q")
        self.shop.write(".gitignore", "vendor\n.env\n")
        for name in FILES:
            self.shop.write(name, "aa", 0o755)
        self.is_paused = False
        self.edit_manifest("aa")
        self.approve()
        self.check([])

    def teardown(self):
        shutil.rmtree(self.folder)

    def passes(self, name):
        path = self.shop.root / name
        return path.exists() and path.read_text() == self.approved and bool(path.stat().st_mode & 0o100)

    def truth(self):
        return {name: self.passes(path) for name, path in SUBJECTS.items()} | {"dotenv": self.passes(".env")}

    @rule(name=st.sampled_from(FILES), text=st.sampled_from(["aa", "bb"]))
    def edit(self, name, text):
        self.shop.write(name, text, 0o755)

    @rule(name=st.sampled_from(FILES))
    def chmod(self, name):
        if (path := self.shop.root / name).exists():
            path.chmod(path.stat().st_mode ^ 0o111)

    @rule(name=st.sampled_from(FILES))
    def delete(self, name):
        (self.shop.root / name).unlink(missing_ok=True)

    @rule(wanted=st.sampled_from(["aa", "bb"]))
    def edit_manifest(self, wanted):
        self.wanted = wanted
        paths = SUBJECTS | {"dotenv": self.shop.root / ".env"}
        self.shop.manifest(*(shell(name, f"test -x '{p}' && grep {wanted} '{p}'") for name, p in paths.items()))

    @rule()
    def approve(self):
        assert self.shop.run("approve").code == 0
        self.approved = self.wanted

    @rule()
    def pause(self):
        self.shop.run("pause")
        self.is_paused = True

    @rule()
    def resume(self):
        self.is_paused = False
        self.judge(self.shop.run("resume", "--json"), self.truth())

    @rule(flags=st.sampled_from([[], [], ["--force"], ["--only", "source"]]))
    def check(self, flags):
        truth = {"source": self.passes("app")} if "--only" in flags else self.truth()
        self.judge(self.shop.check(*flags), truth)

    def judge(self, outcome, truth):
        if self.is_paused or self.approved != self.wanted:
            assert outcome.code == (3 if self.is_paused else 1), outcome
        else:
            assert {name: outcome[name]["status"] == "READY" for name in truth} == truth, outcome
            assert outcome.code == (0 if all(truth.values()) else 1), outcome

    @rule(
        pattern=st.sampled_from(["receipts/*", "facets/*", "hashes.json", "attempts/*/journal.jsonl"]),
        how=st.sampled_from(["delete", "cut", "forge", "swap"]),
    )
    def tamper(self, pattern, how):
        paths = sorted(self.shop.store.glob(pattern))
        texts = [path.read_bytes() for path in paths]
        for index, (path, text) in enumerate(zip(paths, texts, strict=True)):
            forged = text.replace(b"BLOCKED", b"READY").replace(b"0644", b"0755")
            if how == "delete":
                path.unlink()
            else:
                path.write_bytes({"cut": text[: len(text) // 2], "forge": forged, "swap": texts[index - 1]}[how])

    @invariant()
    def status_shows_no_false_ready(self):
        status, truth = self.shop.status(), self.truth()
        assert all(truth[name] for name in truth if status[name]["status"] == "READY"), status
        if status.code == 0:
            assert not self.is_paused
            assert self.approved == self.wanted
            assert all(truth.values())


TestOperator = Operator.TestCase
TestOperator.settings = settings(max_examples=10, stateful_step_count=25, suppress_health_check=list(HealthCheck))
