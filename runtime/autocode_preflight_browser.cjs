// Proves that Chromium can reach an approved page state and capture it, and reports what it observed.
"use strict";

const { createHash } = require("node:crypto");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { setTimeout: delay } = require("node:timers/promises");
const { inflateSync } = require("node:zlib");

const { readConfig } = require("./_preflight_browser_config.cjs");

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
const POLL_MS = 25;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const requireFromProject = createRequire(path.join(process.cwd(), "package.json"));

/** A failure whose message says it all, so that no stack is printed. */
class Blocked extends Error {}

/** Runs named steps, and keeps each failure under its step's name. */
class Steps {
  errors = [];
  #interrupt = () => {};

  /** Resolves to whether `action` succeeded. */
  async attempt(name, action) {
    try {
      await new Promise((resolve, reject) => {
        this.#interrupt = reject;
        Promise.resolve().then(action).then(resolve, reject);
      });
      return true;
    } catch (error) {
      this.#record(name, error);
      return false;
    } finally {
      this.#interrupt = (error) => this.#record("fixture", error);
    }
  }

  /** Runs `[name, action]` pairs in order, up to the first that fails. */
  async sequence(steps) {
    for (const [name, action] of steps) {
      if (!(await this.attempt(name, action))) return false;
    }
    return true;
  }

  /** Fails the step that is running, so that the clean-up after it still happens. */
  interrupt(error) {
    this.#interrupt(error);
  }

  #record(name, error) {
    this.errors.push(`${name}: ${String(error?.message ?? error).split("\n")[0]}`);
    if (!(error instanceof Blocked)) console.error(`${name}:`, error?.stack ?? error);
  }
}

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

/** Resolves to the first match's attribute: null without the attribute, undefined without a match. */
function readAttribute(page, { selector, attribute }) {
  return page.locator(selector).evaluateAll((elements, name) => elements[0]?.getAttribute(name), attribute);
}

function describeAttribute(value) {
  if (value === undefined) return "no such element";
  return value === null ? "no such attribute" : JSON.stringify(value);
}

async function waitUntil(page, condition, timeoutMs) {
  const expired = Symbol("expired");
  const deadline = delay(Math.min(timeoutMs, LONGEST_TIMER_MS), expired, { ref: false });
  let seen = "nothing, as the page did not answer";
  do {
    try {
      const value = await Promise.race([deadline, readAttribute(page, condition)]);
      if (value === condition.equals) return;
      if (value !== expired) seen = describeAttribute(value);
    } catch (error) {
      if (!/context was destroyed/.test(error.message)) throw error; // A navigation is worth waiting out.
    }
  } while ((await Promise.race([deadline, delay(POLL_MS)])) !== expired);
  const { selector, attribute, equals } = condition;
  throw new Blocked(
    `${attribute} of ${selector} was not ${JSON.stringify(equals)} within ${timeoutMs} ms; last seen ${seen}`,
  );
}

async function loadFont(page, { family, path: file }) {
  const bytes = await fs.promises.readFile(file).catch((error) => {
    throw new Blocked(`${file} cannot be read (${error.code})`);
  });
  const refusal = await page.evaluate(
    async ([name, base64]) => {
      const face = new FontFace(name, Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
      try {
        document.fonts.add(await face.load());
        return null;
      } catch (error) {
        return String(error);
      }
    },
    [family, bytes.toString("base64")],
  );
  if (refusal) throw new Blocked(`the browser cannot use ${file} as a font (${refusal})`);
  return { family, path: file, sha256: createHash("sha256").update(bytes).digest("hex") };
}

async function measureViewport(page, wanted) {
  const [width, height, ratio] = await page.evaluate(() => [innerWidth, innerHeight, devicePixelRatio]);
  // Chromium holds the ratio in single precision, so 1.1 comes back as 1.10000002.
  const same = Math.abs(ratio - wanted.device_scale_factor) < 1e-6;
  return { width, height, device_scale_factor: same ? wanted.device_scale_factor : ratio };
}

function checkViewport(observed, wanted) {
  const show = ({ width, height, device_scale_factor: ratio }) => `${width}x${height} at ratio ${ratio}`;
  if (show(observed) !== show(wanted)) throw new Blocked(`expected ${show(wanted)}, found ${show(observed)}`);
}

/** Returns a PNG's size, and its first pixel as #rrggbbaa. */
function inspectPng(png) {
  const [depth, colourType] = png.subarray(24, 26);
  const channels = { 2: 3, 6: 4 }[colourType];
  if (png.toString("latin1", 1, 4) !== "PNG" || depth !== 8 || !channels) {
    throw new Blocked("the screenshot is not an 8-bit RGB or RGBA PNG");
  }
  const data = [];
  for (let at = 8; at < png.length; at += 12 + png.readUInt32BE(at)) {
    const type = png.toString("latin1", at + 4, at + 8);
    if (type === "IDAT") data.push(png.subarray(at + 8, at + 8 + png.readUInt32BE(at)));
  }
  // Every row filter leaves the very first pixel as it is, after the byte that names the filter.
  const pixel = inflateSync(Buffer.concat(data)).toString("hex", 1, 1 + channels);
  return { width: png.readUInt32BE(16), height: png.readUInt32BE(20), top_left: `#${pixel.padEnd(8, "f")}` };
}

async function capture(page, { alpha, background }, clip) {
  if (alpha === "preserve") return inspectPng(await page.screenshot({ omitBackground: true, clip }));
  // This colours what lies behind the page; a style rule would fight with the page's own background.
  const [r, g, b] = Buffer.from(background.slice(1), "hex");
  const session = await page.context().newCDPSession(page);
  await session.send("Emulation.setDefaultBackgroundColorOverride", { color: { r, g, b, a: 1 } });
  return inspectPng(await page.screenshot({ clip }));
}

/** Needs a page that is still blank: a real one may paint over every pixel of the canvas. */
async function checkCanvas(page, canvas) {
  const wanted = canvas.alpha === "preserve" ? "#00000000" : `${canvas.background.toLowerCase()}ff`;
  const { top_left: found } = await capture(page, canvas, { x: 0, y: 0, width: 8, height: 8 });
  if (found !== wanted) throw new Blocked(`a blank page was captured as ${found}, not ${wanted}`);
}

function checkSize(image, { width, height, device_scale_factor: ratio }) {
  // A fractional ratio can give a fraction of a pixel, which may be rounded either way.
  if (Math.abs(image.width - width * ratio) < 1 && Math.abs(image.height - height * ratio) < 1) return;
  throw new Blocked(`expected ${width * ratio}x${height * ratio} pixels, found ${image.width}x${image.height}`);
}

function observations(page, config, result) {
  const ready = async (condition) => {
    await waitUntil(page, condition, config.readiness_timeout_ms);
    result.ready.push(condition.id);
  };
  const font = async (source) => {
    result.font_sources.push(await loadFont(page, source));
    if (!result.fonts.includes(source.family)) result.fonts.push(source.family);
  };
  const viewport = async () => {
    result.viewport = await measureViewport(page, config.viewport);
    checkViewport(result.viewport, config.viewport);
  };
  const screenshot = async () => {
    result.capture = await capture(page, config.canvas);
    checkSize(result.capture, config.viewport);
    result.captured = true;
  };
  return [
    ...config.ready.map((condition) => [`ready[${condition.id}]`, () => ready(condition)]),
    ...config.fonts.map((source) => [`fonts[${source.family}]`, () => font(source)]),
    ["viewport", viewport],
    ["capture", screenshot],
  ];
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
