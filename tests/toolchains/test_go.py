import zipfile

import pytest

from tests.support.projects import check
from tests.support.reports import hint
from tests.support.workers import drop_the_builders_caches, follow_advice

pytestmark = pytest.mark.real_parts

BUILDS = "go-tests-build"
TEST = 'package {}\n\nimport "testing"\n\nfunc TestIt(t *testing.T) {{ {} }}\n'


def module(name, more=""):
    return f"module example.test/{name}\n\ngo 1.18\n{more}\n"


def test_init_covers_a_workspace_and_a_module_beside_the_repository(shop):
    files = {
        "go.work": "go 1.18\n\nuse (\n\t./cart\n\t./till // the front\n)\n",
        "cart/go.mod": module("cart", "require example.test/coin v0.0.0\nreplace example.test/coin => ../../coin"),
        "cart/cart.go": 'package cart\n\nimport _ "example.test/coin"\n',
        "till/go.mod": module("till"),
        "till/till_test.go": TEST.format("till", 't.Fatal("it is built, and not run")'),
        "../coin/go.mod": module("coin"),
        "../coin/coin.go": "package coin\n",
    }
    shop.write_all(files)
    shop.run("init")
    assert shop.check().statuses == {BUILDS: "READY", "can-write": "READY"}

    for name, content, expected in [
        ("till/till_test.go", TEST.format("till", "missing()"), "till/till_test.go"),
        ("../coin/coin.go", "package coin\n\nvar broken int = nil\n", "coin.go"),
        ("cart/cart.go", 'package cart\n\nimport _ "example.test/gone"\n', "go get example.test/gone"),
    ]:
        shop.write(name, content)
        outcome = shop.check(env={"GOPROXY": "off"} if "gone" in content else {})
        assert outcome[BUILDS]["status"] == "BLOCKED"
        assert expected in outcome.out + shop.run("logs", BUILDS).out
        shop.write(name, files[name])


def test_an_ignored_work_file_does_not_lead_the_copy_to_the_workspace(shop):
    files = {"go.mod": module("shop"), "shop.go": "package shop\n", "go.work": "go 1.18\nuse .\n"}
    shop.write_all(files | {".gitignore": "go.work\nrates.go\n"})
    shop.manifest(check("builds", "go", "build", "example.test/shop"))
    assert shop.check().code == 0
    shop.write_all({"shop.go": "package shop\n\nvar _ = rate\n", "rates.go": "package shop\n\nvar rate = 1\n"})
    assert [probe["status"] for probe in shop.check()["builds"]["probes"]] == ["READY", "BLOCKED"]


def test_under_codex_modules_are_set_up_and_the_cache_advice_works(agents):
    versions = agents.outside / "proxy/example.test/!coin/@v"
    agents.write(versions / "v1.0.0.mod", module("Coin"))
    agents.write(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/Coin@v1.0.0/go.mod", module("Coin"))
        archive.writestr("example.test/Coin@v1.0.0/coin.go", "package coin\n")
    agents.env |= {"GOPROXY": f"file://{agents.outside}/proxy", "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    agents.write("go.mod", module("shop", "require example.test/Coin v1.0.0"))
    agents.write("shop.go", 'package shop\n\nimport _ "example.test/Coin"\n')
    for command in (["go", "mod", "tidy"], ["go", "clean", "-modcache"]):
        agents.output(*command)
    agents.settle_in()
    agents.run("init")
    drop_the_builders_caches(agents)

    outcome = agents.check("--phase", "build")
    assert outcome.report["setup"][0]["status"] == "READY"
    agents.output("go", "test", "./...")
    advice = hint(agents.check("--only", "go-cache"), "go-cache")  # although a build may get by on what is cached
    assert "Go's build cache" in advice and "network" not in advice
    agents.write("net.go", 'package shop\n\nimport _ "net/url"\n')  # the cache has nothing on that package yet
    assert '"GOCACHE"' in hint(agents.check("--only", f"worker-{BUILDS}"), f"worker-{BUILDS}")
    agents.output("go", "clean", "-cache")
    assert hint(agents.check("--force", "--only", f"worker-{BUILDS}"), f"worker-{BUILDS}") == advice
    follow_advice(agents, advice)
    assert agents.check("--approve", "--phase", "build").code == 0

    agents.output("go", "clean", "-modcache")
    assert "Go's module cache" in hint(agents.check("--phase", "build"), f"worker-{BUILDS}")
