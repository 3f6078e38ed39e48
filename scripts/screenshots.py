"""Makes screenshots/ from the real console, real agents and real Chromium."""

import asyncio
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from preflight_tui.authoring.demo import FILES
from tests.support.agents import agent_project
from tests.support.console import console, overview
from tests.support.debriefs import launch_lines, restrict
from tests.support.equipment import declare_servers, server, settle, write_skill
from tests.support.network import enter_private_network
from tests.support.projects import SETTINGS, check, find_chromium, release, shell, until_released, wait_for
from tests.support.visual_task import install, use_whole_chromium

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "screenshots"
BROWSER = find_chromium(whole=True)
BUILDER = """\
workers:
  builder:
    phase: build
    command: [codex, exec, --sandbox, workspace-write]
"""


def save(operator, name):
    svg = re.sub(r"@font-face \{.*?\}", "", operator.app.export_screenshot(title="preflight"), flags=re.DOTALL)
    width, height = (round(float(side)) for side in re.search(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', svg).groups())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "page.html").write_text(f'<meta charset="utf-8"><body style="margin:0">{svg}')
        script = """
            const [executablePath, url, path, width, height] = process.argv.slice(1);
            const browser = await require("playwright").chromium.launch({ executablePath });
            const page = await browser.newPage({ viewport: { width: +width, height: +height } });
            await page.goto(url);
            await page.screenshot({ path, omitBackground: true });
            await browser.close();
        """
        arguments = [BROWSER, f"file://{folder}/page.html", OUTPUT / f"{name}.png", str(width), str(height)]
        subprocess.run(["node", "-e", f"(async () => {{{script}}})()", *arguments], cwd=ROOT, check=True)


@contextmanager
def stage():
    with agent_project() as project:
        # So that no path of this checkout is in a picture.
        (project.bin / "python3").symlink_to(shutil.which("python3", path="/usr/bin") or sys.executable)
        yield project


def write_shop(project):
    for name, content in FILES.items():
        project.write(name, content)


async def small():
    with stage() as project:
        write_shop(project)
        async with console(project, (80, 24)) as operator:
            await operator.settles("BLOCKED")
            save(operator, "80x24")


async def held_launch():
    with stage() as project:
        write_shop(project)
        (project.root / "qualification/preflight.yaml").unlink()
        project.write("shop/cart.py", FILES["shop/cart.py"].replace("shop.price ", "shop.prices "))
        project.write("shop/server.py", "import socket\n\nserver = socket.create_server(('127.0.0.1', 0))\n")
        collect = ["{python}", "{runtime}/autocode_preflight_unittest.py", "--discover", "tests"]
        recovery = "The builder's tests start the shop on a local port. Let it listen, then resume."
        project.manifest(
            check("catalogue-loads", "{python}", "-m", "shop.catalogue", phase="planning"),
            check("tests-collect", *collect, execution="worker"),
            check("server-starts", "{python}", "-m", "shop.server", execution="worker", recovery=recovery),
            check("cart-tests", "{python}", "-m", "unittest", "-v", phase="validate"),
        )
        project.write(SETTINGS, BUILDER)
        project.settle_in()
        project.run("check")
        project.start("exec", "--phase", "build", "--wait")
        for name, size, theme in (("blocked", (120, 30), "textual-dark"), ("watch", (120, 30), "textual-light")):
            async with console(project, size, watch=name == "watch") as operator:
                operator.app.theme = theme
                await operator.until(lambda: [launch.state for launch in operator.view.launches] == ["held"])
                await operator.sees("PermissionError")
                save(operator, name)
        async with console(project, (120, 30)) as operator:
            await operator.sees("PermissionError")
            await operator.press("F")
            await operator.sees("What might help")
            await operator.press("enter")
            await operator.sees("The proven change")
            save(operator, "fix")


async def live():
    with stage() as project:
        write_shop(project)
        wait = f"        while name == 'tin' and not Path('{project.outside}/released').exists():\n    "
        project.write(
            "shop/catalogue.py", FILES["shop/catalogue.py"].replace("        time.sleep", f"{wait}        time.sleep")
        )
        async with console(project, (120, 30)) as operator:
            await operator.sees("loaded tin")
            await operator.until(lambda: operator.item("tests-collect").blockers)
            save(operator, "live")
            release(project)


async def given():
    with stage() as project:
        write_shop(project)
        (project.root / "qualification/preflight.yaml").unlink()
        settle(project, "claude")
        declare_servers(
            project, "claude", playwright=[str(project.real_bin / "playwright-mcp")], orders=server(project, "crashes")
        )
        write_skill(project, "claude", "release")
        project.write_all({"CLAUDE.md": "See @docs/style.md\n", "docs/style.md": "Be plain.\n", "AGENTS.md": "Test.\n"})
        project.manifest(check("python-starts", "python3", "--version", execution="worker"))
        command = ["claude", "-p", "--permission-mode", "acceptEdits", "--allowedTools", "Bash(python3 *)", "--"]
        needs = {
            "commands": ["python3 -m unittest", "git push"],
            "tools": ["playwright/browser_click"],
            "skills": ["release"],
        }
        project.settings(workers={"builder": {"phase": "build", "command": command, "needs": needs}})
        async with console(project, (132, 40)) as operator:
            await operator.settles("BLOCKED")
            await operator.sees("What builder is given")
            save(operator, "given")


async def debrief():
    with stage() as project:
        restrict(project, "claude", launch="claude -p --permission-mode acceptEdits --")
        lines = ["git status --short", "npm test", "npm test -- cart.test.js", "npm run lint", "git push"]
        launch_lines(project, "claude", *lines)
        async with console(project, (120, 30), checks_automatically=False) as operator:
            await operator.sees("DENIED: a rule denies it")
            save(operator, "debrief")
            await operator.press("L")
            await operator.sees("What it was denied")
            await operator.press("space")
            save(operator, "learn")


async def proof():
    with stage() as project:
        use_whole_chromium(install(project))
        controls = project.root / "qualification/proof"
        shutil.copy(controls / "reference/cart.py", controls / "broken/cart.py")
        project.run("pin")
        with patch(
            "preflight_tui.attempt.probers.RUNTIME", shutil.copytree(ROOT / "runtime", project.outside / "runtime")
        ):
            async with console(project, (160, 50)) as operator:
                await operator.settles("BLOCKED")
                save(operator, "proof")


def leave_a_night(project):
    """Short scripts stand in for the agents, since a real one would need a model."""
    shop = project.beside(project.home / "shop")
    write_shop(shop)
    shop.git("init", "-q", "-b", "main")
    (shop.root / "qualification/preflight.yaml").unlink()
    shop.write("shop/cart.py", FILES["shop/cart.py"].replace("shop.price ", "shop.prices "))
    shop.write(
        "shop/database.py",
        "import os, socket\n\nif os.path.exists('orders.sql'):\n    socket.create_connection(('127.0.0.1', 5432))\n",
    )
    shop.manifest(
        check("prices-load", "{python}", "-m", "shop.prices", phase="planning"),
        check("db-is-up", "{python}", "-m", "shop.database", copy=False, recovery="Start the database."),
        check("cart-tests", "{python}", "-m", "unittest", phase="validate"),
    )
    shop.commit()
    shop.run("check")

    def launch(place, role, phase, script):
        return place.start(
            "exec", "--phase", phase, "--role", role, "--record", "--retry", "600", "--", "sh", "-c", script
        )

    cart, orders, prices, search = (
        shop.worktree(name, f"night/{name}") for name in ("cart", "orders", "prices", "search")
    )
    orders.write("orders.sql")
    launch(orders, "builder", "build", "true")
    launch(search, "builder", "build", until_released(project, "echo Reading shop/catalogue.py"))
    shop.finish(launch(prices, "builder", "build", "echo 'CENTS[\"cup\"] = 4' >> shop/prices.py"))
    shop.finish(launch(prices, "tester", "validate", "python3 -m unittest"))
    shop.finish(
        launch(cart, "builder", "build", "echo 'from shop.tax import RATE' >> shop/cart.py; python3 -m unittest")
    )
    for name, script in (("blog", "true"), ("billing", "cat rates.csv")):
        other = shop.beside(name)
        other.git("init", "-q", "-b", "main")
        other.manifest(shell("data-loads", script, recovery="Export the rates again."))
        other.run("check")
    wait_for(lambda: all(word in shop.run("status", "--all").out for word in ("builder held", "builder running")))


async def morning():
    with stage() as project:
        leave_a_night(project)
        async with overview(project, (120, 25)) as operator:
            await operator.has_compared()
            save(operator, "overview")
        release(project)


if __name__ == "__main__":
    enter_private_network()
    for scene in (small, held_launch, live, given, debrief, proof, morning):
        asyncio.run(scene())
