// What the browser probe observes on a page: its state, fonts, viewport and capture.
"use strict";

const { createHash } = require("node:crypto");
const fs = require("node:fs");
const { setTimeout: delay } = require("node:timers/promises");
const { inflateSync } = require("node:zlib");

const { Blocked } = require("./_preflight_browser_steps.cjs");

const POLL_MS = 25;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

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

module.exports = { checkCanvas, observations };
