"""Debian's own Maven repository stands in for a registry."""

import shutil

from tests.support.projects import JAVA_FOR_SHORT_RUNS, edit
from tests.support.reports import hint
from tests.support.workers import follow_advice

REPOSITORY = "file:///usr/share/maven-repo"
TEST = "cart/src/test/java/CartTest.java"
SOURCES = {TEST: "public class CartTest { @org.junit.Test public void it() {} }\n"}


def pom(name, body):
    return (
        f"<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>{name}</artifactId>"
        f"<version>1</version>{body}</project>"
    )


def probe_only_the_workspace(project):
    """For the rest of a test whose tool is slow to start, once the source copy has been seen to work."""

    def change(manifest):
        for check in manifest["checks"]:
            check["copy"] = False

    edit(project, "qualification/preflight.yaml", change)
    assert project.run("approve").code == 0


def with_java(project, files):
    """Java takes the home folder from the user database."""
    project.env["JAVA_TOOL_OPTIONS"] = f"-Duser.home={project.home} {JAVA_FOR_SHORT_RUNS}"
    project.write_all(SOURCES | files)


def test_maven(agents):
    name = "worker-maven-tests-build"
    mirror = f"<mirror><id>debian</id><mirrorOf>*</mirrorOf><url>{REPOSITORY}</url></mirror>"
    agents.write(agents.home / ".m2/settings.xml", f"<settings><mirrors>{mirror}</mirrors></settings>")
    release = "<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>"
    parent = "<parent><groupId>test</groupId><artifactId>base</artifactId><version>1</version>"
    parent += "<relativePath>../../base</relativePath></parent>"
    junit = "<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>"
    cart = pom("cart", f"{parent}<dependencies>{junit}</dependencies>")
    files = {
        "pom.xml": pom("shop", "<packaging>pom</packaging><modules><module>cart</module></modules>"),
        "cart/pom.xml": cart,
        "../base/pom.xml": pom("base", f"<packaging>pom</packaging><properties>{release}</properties>"),
    }
    with_java(agents, files)
    agents.settle_in()
    assert "Add cart/target/ to .gitignore" in agents.run("init").out
    agents.write(".gitignore", "target/\n")
    agents.output("mvn", "--batch-mode", "test-compile")  # as `init` says
    outcome = agents.check("--phase", "build")
    assert (outcome.statuses[name], outcome.statuses["can-write"]) == ("READY", "READY"), agents.run("logs", name).out

    shutil.rmtree(agents.home / ".m2/repository")
    follow_advice(agents, hint(agents.check("--force", "--only", name), name))
    assert agents.check("--approve", "--only", name)[name]["status"] == "READY"

    probe_only_the_workspace(agents)
    agents.write("cart/pom.xml", cart.replace("4.x", "0.1"))
    assert "junit:junit:jar:0.1" in hint(agents.check("--only", name), name)
    agents.write_all({"cart/pom.xml": cart, TEST: "import org.gone.Test;\nclass CartTest {}\n"})
    assert "Java package org.gone" in hint(agents.check("--only", name), name)


def test_gradle_and_its_advice_under_codex(agents):
    name = "worker-gradle-tests-build"
    script = (
        f"apply plugin: 'java'\nrepositories {{ maven {{ url = '{REPOSITORY}' }} }}\n"
        "dependencies { testImplementation 'junit:junit:4.x' }\n"
    )
    files = {".gitignore": ".gradle/\nbuild/\n", "settings.gradle": "include 'cart'\n", "cart/build.gradle": script}
    with_java(agents, files)
    agents.settle_in()
    assert "Gradle needs sockets" in agents.run("init").out
    advice = hint(agents.check("--only", name), name)
    assert "Gradle's home" in advice and "sockets" in advice

    follow_advice(agents, advice.partition("Add `")[0])
    sockets = hint(agents.check("--approve", "--only", name), name)
    assert "Gradle's home" not in sockets
    follow_advice(agents, sockets)
    assert agents.check("--approve", "--only", name)[name]["status"] == "READY"

    probe_only_the_workspace(agents)
    agents.write("cart/build.gradle", script.replace("4.x", "0.1"))
    assert "junit:junit:0.1" in hint(agents.check("--only", name), name)
    agents.write_all({"cart/build.gradle": script, TEST: "import org.gone.Test;\nclass CartTest {}\n"})
    assert "Java package org.gone" in hint(agents.check("--only", name), name)
