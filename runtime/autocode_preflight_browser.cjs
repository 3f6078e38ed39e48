// Proves that Chromium can reach an approved page state and capture it, and reports what it observed.
"use strict";

const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

const { readConfig } = require("./_preflight_browser_config.cjs");
const { checkCanvas, observations } = require("./_preflight_browser_page.cjs");
const { Blocked, Steps } = require("./_preflight_browser_steps.cjs");

const BROWSER_NAMES = ["chromium", "chromium-browser", "google-chrome"];
// No --disable-features here: Chromium keeps only the last one, which would replace Playwright's.
const QUIET_FLAGS = [
  "--disable-background-networking",
  "--disable-client-side-phishing-detection",
  "--disable-component-update",
  "--disable-domain-reliability",
  "--disable-sync",
  "--no-pings",
  // The updater and the account lookup ignore the flags above, so they get addresses that lead nowhere.
  "--component-updater=url-source=about:blank",
  `--gaia-config-contents=${JSON.stringify({ urls: { list_accounts_url: { url: "about:blank" } } })}`,
];

const requireFromProject = createRequire(path.join(process.cwd(), "package.json"));

function loadChromium(name) {
  let file;
  try {
    file = requireFromProject.resolve(name);
  } catch {
    throw new Blocked(`${name} is not among the packages of ${process.cwd()}; install it in the project`);
  }
  const { chromium } = requireFromProject(file);
  if (!chromium) throw new Blocked(`${name} exports no chromium; name playwright or playwright-core`);
  return chromium;
}

function loadFixture(file) {
  const fixture = requireFromProject(path.resolve(file));
  const missing = ["setup", "teardown"].filter((hook) => typeof fixture?.[hook] !== "function");
  if (missing.length > 0) throw new Blocked(`${file} must export async ${missing.join(" and ")}`);
  return fixture;
}

function isExecutable(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

function findExecutable(name) {
  const folders = name.includes("/") ? ["."] : (process.env.PATH ?? "").split(path.delimiter);
  return folders.map((folder) => path.resolve(folder, name)).find(isExecutable);
}

function approvedExecutable(name) {
  const found = findExecutable(name);
  if (found) return found;
  throw new Blocked(`${name} is not ${name.includes("/") ? "an executable file" : "on PATH"}`);
}

async function launch(chromium, executablePath) {
  // Signals are handled in main, so that the fixture's teardown still has a browser.
  const options = { args: QUIET_FLAGS, handleSIGHUP: false, handleSIGINT: false, handleSIGTERM: false };
  try {
    return await chromium.launch({ ...options, executablePath });
  } catch (error) {
    // Only a launch tells whether Playwright has a browser: executablePath() ignores the headless shell.
    if (executablePath || !/Executable doesn't exist/.test(error.message)) throw error;
  }
  const onPath = BROWSER_NAMES.map(findExecutable).find(Boolean);
  if (onPath) return launch(chromium, onPath);
  throw new Blocked(
    `Playwright has no browser, and none of ${BROWSER_NAMES.join(", ")} is on PATH; ` +
      'install one, or set "executable"',
  );
}

async function probe(config, steps, result) {
  let chromium, fixture, executable, browser, context, page;
  const open = async () => {
    const { width, height, device_scale_factor: deviceScaleFactor } = config.viewport;
    browser = await launch(chromium, executable);
    context = await browser.newContext({ viewport: { width, height }, deviceScaleFactor });
    page = await context.newPage();
  };
  result.launched = await steps.sequence([
    ["playwright_module", () => (chromium = loadChromium(config.playwright_module))],
    ["fixture", () => (fixture = loadFixture(config.fixture))],
    ["executable", () => (executable = config.executable ? approvedExecutable(config.executable) : undefined)],
    ["launch", open],
  ]);
  if (result.launched && (await steps.attempt("canvas", () => checkCanvas(page, config.canvas)))) {
    result.canvas = config.canvas;
    result.setup = await steps.attempt("setup", () => fixture.setup({ page, context }));
    if (result.setup) await steps.sequence(observations(page, config, result));
    result.teardown = await steps.attempt("teardown", () => fixture.teardown({ context }));
  }
  for (const resource of [context, browser]) {
    if (!(await steps.attempt("teardown", () => resource?.close()))) result.teardown = false;
  }
}

function report(result, errors) {
  const verdict = errors.length > 0 ? { ...result, status: "BLOCKED", errors } : { ...result, status: "READY" };
  // The first newline ends any line that the fixture left open. Exiting ends any server that it left.
  process.stderr.write(errors.map((error) => `error: ${error}\n`).join(""), () =>
    process.stdout.write(`\nAUTOCODE_PREREQUISITE=${JSON.stringify(verdict)}\n`, () =>
      process.exit(errors.length > 0 ? 1 : 0),
    ),
  );
}

async function main(args) {
  if (args.length !== 1 || args[0].startsWith("-")) {
    console.error(`usage: node ${path.basename(__filename)} CONFIG.json`);
    process.exitCode = 2;
    return;
  }
  const result = {
    kind: "prerequisite",
    status: "BLOCKED",
    setup: false,
    teardown: false,
    launched: false,
    captured: false,
    viewport: null,
    canvas: null,
    fonts: [],
    ready: [],
    font_sources: [],
    capture: null,
  };
  const { config, errors } = readConfig(args[0]);
  if (errors) return report(result, errors);

  const steps = new Steps();
  for (const event of ["uncaughtException", "unhandledRejection"]) {
    process.on(event, (error) => steps.interrupt(error));
  }
  for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) {
    process.on(signal, () => steps.interrupt(new Blocked(`still running when ${signal} arrived`)));
  }
  // Without this, Node exits with 0 when a hook waits on nothing after the browser has gone.
  process.on("beforeExit", () => steps.interrupt(new Blocked("waits for something that can never happen")));
  await probe(config, steps, result);
  report(result, steps.errors);
}

main(process.argv.slice(2));
