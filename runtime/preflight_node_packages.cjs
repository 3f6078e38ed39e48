// Fails unless every dependency that the package in this folder declares is installed.
// The arguments are the patterns of a workspace, such as `packages/*` or `!packages/old`. Its packages are tested too.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const manifestOf = (folder) => path.join(folder, "package.json");

function subfolders(folder) {
  if (!fs.statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return [];
  return fs
    .readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && entry.name !== "node_modules" && !entry.name.startsWith("."))
    .map((entry) => path.join(folder, entry.name));
}

// Node 20 has no glob of its own.
function matching(folder, parts) {
  if (parts.length === 0) return [folder];
  const [part, ...rest] = parts;
  if (part === "**") return [...matching(folder, rest), ...subfolders(folder).flatMap((each) => matching(each, parts))];
  if (!part.includes("*")) return matching(path.join(folder, part), rest);
  const name = new RegExp(`^${part.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`);
  return subfolders(folder).flatMap((each) => (name.test(path.basename(each)) ? matching(each, rest) : []));
}

function packageFolders(patterns) {
  const found = (some) => some.flatMap((pattern) => matching(".", pattern.replace(/^!/, "").split("/")));
  const excluded = new Set(found(patterns.filter((pattern) => pattern.startsWith("!"))));
  const members = found(patterns.filter((pattern) => !pattern.startsWith("!")));
  return new Set([".", ...members.filter((folder) => !excluded.has(folder) && fs.existsSync(manifestOf(folder)))]);
}

// Node would look above the checkout too, but what it finds there belongs to another checkout.
function placesFor(name, folder) {
  const isLast = fs.existsSync(path.join(folder, ".git")) || path.dirname(folder) === folder;
  return [path.join(folder, "node_modules", name), ...(isLast ? [] : placesFor(name, path.dirname(folder)))];
}

function isInstalled(name, range, folder) {
  const isThere = (place) => fs.existsSync(range.startsWith("link:") ? place : manifestOf(place));
  if (!process.versions.pnp) return placesFor(name, folder).some(isThere);
  try {
    const plugAndPlay = require("node:module").findPnpApi(folder);
    return isThere(plugAndPlay.resolveToUnqualified(name, manifestOf(folder), { considerBuiltins: false }));
  } catch {
    return false;
  }
}

function faultsIn(folder) {
  const file = manifestOf(folder);
  let manifest;
  try {
    manifest = JSON.parse(new TextDecoder().decode(fs.readFileSync(file)));
  } catch (error) {
    return [`${file} can't be read: ${error.message}`];
  }
  return Object.entries({ ...manifest?.dependencies, ...manifest?.devDependencies })
    .filter(([name]) => !Object.hasOwn(manifest.optionalDependencies ?? {}, name))
    .filter(([name, range]) => !isInstalled(name, String(range), path.resolve(folder)))
    .map(([name]) => `Cannot find package '${name}', which ${file} declares`);
}

const folders = [...packageFolders(process.argv.slice(2))];
const faults = folders.flatMap(faultsIn);
fs.writeSync(1, `${faults.join("\n") || `Every dependency is installed. Packages tested: ${folders.length}`}\n`);
process.exitCode = faults.length > 0 ? 1 : 0;
