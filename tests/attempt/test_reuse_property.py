"""Whatever has happened to a project, each command says what a fresh run would say."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.support.in_process import InProcessProject
from tests.support.projects import shell

pytestmark = pytest.mark.slow

FILES = {"source": "app", "linked": "vendor/lib", "dotenv": ".env", "nested": "web/.env.local"}
NOT_IN_THE_COPY = 'case $PWD in */.preflight/*) cd "${PWD%%/.preflight/*}";; esac'

names = st.sampled_from(list(FILES.values()))
texts = st.sampled_from(["aa", "bb"])


class Checkout:
    """The main checkout or a worktree, with what the test knows about it."""

    def __init__(self, shop):
        self.shop = shop
        self.is_staged = False
        self.is_paused = False
        self.last_host = None
        """The value of SSH_HOST with which the `variable` check was last attempted."""
        for name in FILES.values():
            shop.write(name, "aa", 0o755)
        shop.write("notes.txt")

    def passes(self, name, wanted):
        path = self.shop.root / name
        return path.exists() and path.read_text() == wanted and bool(path.stat().st_mode & 0o100)


class Operator(RuleBasedStateMachine):
    """Each check depends on one thing that the test controls, so the right verdict can be worked out."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.service = self.folder / "service"
        self.service.touch()
        self.host = "aa"
        shop = InProcessProject(self.folder / "shop", self.folder / "outside")
        shop.git("init", "-q")
        shop.write(".gitignore", "vendor\n.env*\n")
        shop.write("web/index.js")
        self.write_manifest(shop, "aa")
        shop.commit()
        shop.run("approve")
        self.main, self.worktree = Checkout(shop), Checkout(shop.worktree("worktree"))
        self.here = self.main
        self.main_wants = self.main_approved = "aa"
        self.check([])

    def teardown(self):
        shutil.rmtree(self.folder)

    def write_manifest(self, shop, wanted):
        tests = {name: f"test -x {path} && grep {wanted} {path}" for name, path in FILES.items()}
        reused = (
            *(
                shell(name, test if ".env" not in test else f"{NOT_IN_THE_COPY}; {test}")
                for name, test in tests.items()
            ),
            shell("narrow", f"test -x app && grep {wanted} app", paths=["/app", "web"]),
            shell("narrow-here", f"test -x ../app && grep {wanted} ../app", paths=["app"], cwd="web", copy=False),
            shell("unbound", f"test -x vendor/lib && grep {wanted} vendor/lib", paths=[]),
            shell("variable", f'test "$SSH_HOST" = {wanted}'),
            shell("index", "! git ls-files --error-unmatch notes.txt"),
        )
        shop.manifest(
            *(check | {"reuse": True} for check in reused),
            shell("service", f"test -e '{self.service}'", reuse=False),
            shell("plain-service", f"test -e '{self.service}'", copy=False),
        )

    @property
    def wanted(self):
        """The worktree's manifest is never edited, so the approval that it started with must keep holding."""
        return self.main_approved if self.here is self.main else "aa"

    @property
    def is_approved(self):
        return self.here is self.worktree or self.main_wants == self.main_approved

    @property
    def is_paused(self):
        return self.main.is_paused or self.here.is_paused

    def truth(self, host):
        files = {name: self.here.passes(path, self.wanted) for name, path in FILES.items()}
        return files | {
            "narrow": files["source"],
            "narrow-here": files["source"],
            "unbound": files["linked"],
            "variable": host == self.wanted,
            "index": not self.here.is_staged,
            "service": self.service.exists(),
            "plain-service": self.service.exists(),
        }

    @rule()
    def go_to_the_other_checkout(self):
        self.here = self.worktree if self.here is self.main else self.main

    @rule(name=names, text=texts)
    def edit(self, name, text):
        self.here.shop.write(name, text, 0o755)

    @rule(name=names)
    def chmod(self, name):
        if (path := self.here.shop.root / name).exists():
            path.chmod(path.stat().st_mode ^ 0o111)

    @rule(name=names)
    def delete(self, name):
        (self.here.shop.root / name).unlink(missing_ok=True)

    @rule()
    def mend_the_files(self):
        for name in FILES.values():
            self.edit(name, self.wanted)

    @rule(host=texts)
    def export(self, host):
        self.host = host

    @rule()
    def stage_or_unstage(self):
        self.here.shop.git(*(["rm", "--cached"] if self.here.is_staged else ["add"]), "notes.txt")
        self.here.is_staged = not self.here.is_staged

    @rule()
    def start_or_stop_the_service(self):
        if self.service.exists():
            self.service.unlink()
        else:
            self.service.touch()

    @rule(wanted=texts)
    def edit_the_main_manifest(self, wanted):
        self.main_wants = wanted
        self.write_manifest(self.main.shop, wanted)

    @rule()
    def approve_in_main(self):
        assert self.main.shop.run("approve").code == 0
        self.main_approved = self.main_wants

    @rule()
    def pause(self):
        self.here.shop.run("pause")
        self.here.is_paused = True

    @rule()
    def resume(self):
        self.here.is_paused = False
        truth = self.truth(self.host)
        del truth["plain-service"]  # a resume may reuse its pass
        self.judge(self.here.shop.run("resume", "--json", env={"SSH_HOST": self.host}), truth)

    @rule(flags=st.sampled_from([[], [], ["--force"], ["--only", "source"]]))
    def check(self, flags):
        truth = self.truth(self.host)
        outcome = self.here.shop.check(*flags, env={"SSH_HOST": self.host})
        self.judge(outcome, {"source": truth["source"]} if "--only" in flags else truth)

    @rule()
    def launch(self):
        outcome = self.here.shop.run("exec", "--phase", "build", "--", "true", env={"SSH_HOST": self.host})
        was_attempted = self.is_approved and not self.is_paused
        assert outcome.code == (0 if was_attempted and all(self.truth(self.host).values()) else 125), outcome
        if was_attempted:
            self.here.last_host = self.host

    def judge(self, outcome, truth):
        if self.is_paused or not self.is_approved:
            assert outcome.code == (3 if self.is_paused else 1), outcome
            return
        assert {name: outcome[name]["status"] == "READY" for name in truth} == truth, outcome
        assert outcome.code == (0 if all(truth.values()) else 1), outcome
        if "variable" in truth:
            self.here.last_host = self.host

    @rule(
        pattern=st.sampled_from(["receipts/*", "facets/*", "hashes.json", "attempts/*/journal.jsonl"]),
        how=st.sampled_from(["delete", "cut", "forge", "swap"]),
    )
    def tamper(self, pattern, how):
        for store in self.main.shop.state.iterdir():
            paths = sorted(store.glob(pattern))
            texts = [path.read_bytes() for path in paths]
            for index, (path, text) in enumerate(zip(paths, texts, strict=True)):
                forged = text.replace(b"BLOCKED", b"READY").replace(b"0644", b"0755")
                if how == "delete":
                    path.unlink()
                else:
                    path.write_bytes({"cut": text[: len(text) // 2], "forge": forged, "swap": texts[index - 1]}[how])
        if "journal" in pattern:  # an older attempt may now pass for the latest, with the environment that it had
            self.main.last_host = self.worktree.last_host = None

    @invariant()
    def status_shows_no_false_ready(self):
        """`status` speaks of the environment that was checked, and can't know of a service."""
        status = self.here.shop.status()
        truth = self.truth(self.here.last_host or self.wanted) | {"service": True, "plain-service": True}
        assert all(truth[name] for name in truth if status[name]["status"] == "READY"), status
        if status.code == 0:
            assert self.is_approved and not self.is_paused
            assert all(truth.values())


TestOperator = Operator.TestCase
TestOperator.settings = settings(max_examples=12, stateful_step_count=25, suppress_health_check=list(HealthCheck))
