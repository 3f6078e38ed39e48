// Serves the fixture page and an empty list of items, on a free loopback port.
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");

const server = http.createServer((request, response) => {
  if (request.url === "/items") response.writeHead(200, { "content-type": "application/json" }).end("[]");
  else response.writeHead(200, { "content-type": "text/html" }).end(fs.readFileSync(path.join(__dirname, "page.html")));
});

exports.setup = async ({ page }) => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  await page.goto(`http://127.0.0.1:${server.address().port}/cart`);
};

exports.teardown = async () => {
  server.closeAllConnections();
  await new Promise((closed) => server.close(closed));
};
