"""Small workspaces for the real npm, pnpm and Yarn, which install from archives that are packed here."""

import io
import json
import os
import tarfile

from tests.support.projects import node_compile_cache, real_part

TEST_FILE = "packages/app/test/app.test.js"
_PROGRAMS = {
    "jest": {"jest": "jest/bin/jest.js"},
    "mocha": {"mocha": "mocha/bin/mocha.js"},
    "vitest": {"vitest": "vitest/vitest.mjs"},
    "typescript": {"tsc": "typescript/bin/tsc"},
}
_SCRIPTS = {"jest": "jest --coverage", "mocha": "mocha test", "vitest": "vitest --globals", "node": "node --test"}
_OLD = ("pnpm 10", "yarn 1")
_IGNORED = "node_modules/\ndist/\n.pnp.*\n.yarn/\n"


def equip(project, manager):
    programs = project.outside / "programs"
    programs.mkdir(exist_ok=True)
    for name in ("node", "pnpm", "yarn"):
        folder = real_part("node_modules/.old/node_modules" if manager in _OLD and name in manager else "node_modules")
        (programs / name).symlink_to((folder / ".bin" / name).resolve())
    if manager == "yarn 1":  # for root, it would choose a folder outside the home
        project.env["YARN_CACHE_FOLDER"] = str(project.home / "yarn")
    project.env |= {
        "PATH": f"{programs}{os.pathsep}{project.env['PATH']}",
        "NODE_COMPILE_CACHE": node_compile_cache(),
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
        "pnpm_config_offline": "true",
        "YARN_ENABLE_TELEMETRY": "0",
    }


def pack(project, name, files, **fields):
    """Write the archive of a package, and return its path from the top of the project."""
    manifest = json.dumps({"name": name, "version": "1.0.0"} | fields)
    path = project.write(f"archives/{name}.tgz")
    with tarfile.open(path, "w:gz") as archive:
        for inner, text in (files | {"package.json": manifest}).items():
            entry = tarfile.TarInfo(f"package/{inner}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"archives/{name}.tgz"


def pack_tool(project, name):
    """The package holds only a script that starts the real tool, whose own dependencies no registry is there for."""
    ((program, real),) = _PROGRAMS[name].items()
    script = f'#!/usr/bin/env node\nconst real = "{real_part("node_modules") / real}";\n' + (
        'const options = { stdio: "inherit" };\n'
        'process.exit(require("child_process").spawnSync("node", [real, ...process.argv.slice(2)], options).status);\n'
    )
    return pack(project, name, {"start.js": script}, bin={program: "start.js"})


def write_package(project, folder, name, **fields):
    project.write(f"{folder}/package.json", json.dumps({"name": name, "version": "1.0.0"} | fields, indent=2) + "\n")


def write_workspace(project, manager, runner):
    """A locked and installed workspace. `app` needs `lib`, `prices`, and `taxes`, which has `prices` as a peer."""
    equip(project, manager)
    project.write(".gitignore", _IGNORED)
    top = {"private": True, "devDependencies": {"typescript": f"file:{pack_tool(project, 'typescript')}"}}
    if manager.startswith("pnpm"):
        project.write("pnpm-workspace.yaml", "packages: [packages/*]\n")
    else:
        top["workspaces"] = ["packages/*"]
    if manager == "yarn":
        project.write(".yarnrc.yml", "nodeLinker: node-modules\n")
    write_package(project, ".", "shop", **top)

    write_package(project, "packages/lib", "lib")
    project.write("packages/lib/index.js", "exports.place = __dirname;\n")
    project.write("packages/lib/total.ts", "export const total: number = 1;\n")
    project.write("packages/lib/tsconfig.json", '{"compilerOptions": {"types": [], "lib": ["es5"]}}')

    archives = {
        "prices": pack(project, "prices", {"index.js": ""}),
        "taxes": pack(project, "taxes", {"index.js": 'require("prices");'}, peerDependencies={"prices": "*"}),
    }
    if runner != "node":
        archives[runner] = pack_tool(project, runner)
    needs = {name: f"file:../../{path}" for name, path in archives.items()}
    needs["lib"] = "1.0.0" if manager in ("npm", "yarn 1") else "workspace:*"
    write_package(project, "packages/app", "app", dependencies=needs, scripts={"test": _SCRIPTS[runner]})
    project.write(
        TEST_FILE,
        ('const { it } = require("node:test");\n' if runner == "node" else "")
        + 'require("taxes");\n'
        + 'if (!require("lib").place.startsWith(require("path").resolve(__dirname, "../.."))) throw "another lib";\n'
        + 'it("is left for the agent to mend", () => { throw new Error("a test was run"); });\n',
    )
    project.output("sh", "-c", f"{manager.split()[0]} install")
    project.commit()


def installed(project):
    """All that is installed in the workspace, without the caches that a run there fills in any case."""
    tops = [path for name in ("node_modules", "packages/*/node_modules", ".pnp.*") for path in project.root.glob(name)]
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for top in tops
        for path in (top, *top.rglob("*"))
        if "/.vite" not in str(path) and not path.name.startswith(".pnpm-workspace-state")
    }
