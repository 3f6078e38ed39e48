// Reads the browser probe's config, and says by key what is wrong with it.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

// A rule takes a value and its place, and returns the list of what is wrong.
const rule = (holds, wanted) => (value, place) =>
  holds(value) ? [] : [`${place}: must be ${wanted}, not ${JSON.stringify(value)}`];

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isText = (value) => typeof value === "string" && value.trim() !== "";
const fromProject = (file) => path.relative(process.cwd(), file);

const text = rule(isText, "a nonempty string");
const string = rule((value) => typeof value === "string", "a string, in quotes");
const count = rule((value) => Number.isInteger(value) && value > 0, "a positive whole number");
const positive = rule((value) => Number.isFinite(value) && value > 0, "a positive number");
const colour = rule((value) => isText(value) && /^#[0-9a-f]{6}$/i.test(value), 'a colour like "#ffffff"');
const projectFile = rule(
  (value) => isText(value) && fromProject(value).split(path.sep)[0] !== "..",
  "the path of a file inside the project",
);

function object(required, optional = {}) {
  const rules = { ...required, ...optional };
  const known = Object.keys(rules).join(", ");
  return (value, place) => {
    if (!isObject(value)) return [`${place || "the config"}: must be an object with the keys ${known}`];
    const at = (key) => (place ? `${place}.${key}` : key);
    const missing = Object.keys(required).filter((key) => !Object.hasOwn(value, key));
    return [
      ...missing.map((key) => `${at(key)}: missing; add it`),
      ...Object.entries(value).flatMap(([key, item]) => {
        if (!Object.hasOwn(rules, key)) return [`${at(key)}: unknown key; use ${known}`];
        return item === null && Object.hasOwn(optional, key) ? [] : rules[key](item, at(key));
      }),
    ];
  };
}

function list(item, identify) {
  return (value, place) => {
    if (!Array.isArray(value) || value.length === 0) return [`${place}: must be a nonempty list`];
    const problems = value.flatMap((entry, index) => item(entry, `${place}[${index}]`));
    if (problems.length > 0) return problems;
    return value
      .map(identify)
      .flatMap((id, index, ids) => (ids.indexOf(id) < index ? [`${place}[${index}]: ${id} is repeated`] : []));
  };
}

function canvas(value, place) {
  return object({
    alpha: rule((alpha) => alpha === "composite" || alpha === "preserve", '"composite" or "preserve"'),
    background:
      value?.alpha === "preserve" ? rule((none) => none === null, 'null when alpha is "preserve"') : colour,
  })(value, place);
}

const config = object(
  {
    viewport: object({ width: count, height: count, device_scale_factor: positive }),
    canvas,
    fixture: text,
    fonts: list(object({ family: text, path: projectFile }), (font) => `${font.family} from ${font.path}`),
    ready: list(object({ id: text, selector: text, attribute: text, equals: string }), ({ id }) => id),
  },
  { readiness_timeout_ms: positive, playwright_module: text, executable: text },
);

const lineAt = (source, index) => `line ${source.slice(0, index).split("\n").length}`;

// JSON.parse keeps the last of a repeated key, and gives no position for a trailing comma or a comment.
function refuseSlips(source) {
  const open = [];
  const tokens = /("(?:[^"\\\n]|\\.)*")(\s*:)?|,(?=\s*[\]}])|[{}]|\/[/*]/g;
  for (const { 0: token, 1: literal, 2: colon, index } of source.matchAll(tokens)) {
    if (token === "{") open.push(new Set());
    else if (token === "}") open.pop();
    else if (token === ",") throw new Error(`${lineAt(source, index)}: remove the trailing comma`);
    else if (token[0] === "/") throw new Error(`${lineAt(source, index)}: JSON allows no comments; remove it`);
    else if (colon && open.at(-1)?.has(literal)) {
      throw new Error(`${lineAt(source, index)}: the key ${literal} is repeated; keep one`);
    } else if (colon) open.at(-1)?.add(literal);
  }
}

function parse(source) {
  refuseSlips(source);
  try {
    return JSON.parse(source);
  } catch (error) {
    const position = /at position (\d+)/.exec(error.message);
    const place = position ? `${lineAt(source, Number(position[1]))}: ` : "";
    throw new Error(`${place}${error.message.replace(/\s+/g, " ")}`);
  }
}

/** Returns `{config}` with its defaults filled in, or `{errors}`. */
function readConfig(file) {
  let value;
  try {
    value = parse(new TextDecoder("utf-8", { fatal: true }).decode(fs.readFileSync(file))); // Drops a BOM.
  } catch (error) {
    return { errors: [`${file}: ${error.message}`] };
  }
  const problems = config(value, "");
  if (problems.length > 0) return { errors: problems.map((problem) => `${file}: ${problem}`) };
  return {
    config: {
      ...value,
      fonts: value.fonts.map((font) => ({ family: font.family, path: fromProject(font.path) })),
      readiness_timeout_ms: value.readiness_timeout_ms ?? 10_000,
      playwright_module: value.playwright_module ?? "playwright",
    },
  };
}

module.exports = { readConfig };
