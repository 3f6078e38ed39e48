// A small MCP server on the official SDK. Its first argument says how it behaves, and it notes each call in the second.
const fs = require("node:fs");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");

const [behaviour, notes] = process.argv.slice(2);
const text = (words) => ({ content: [{ type: "text", text: words }] });
const forever = () => new Promise(() => setInterval(() => {}, 1000));

function serve() {
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  const tool = (name, answer, annotations) =>
    server.registerTool(name, { description: `The ${name} tool.`, annotations }, async () => {
      fs.appendFileSync(notes, `${name}\n`);
      return answer();
    });
  tool("look_up", () => text("three in stock"), { readOnlyHint: true });
  tool("put.item", () => text("stored"));
  tool("fail", () => ({ ...text("the shelf is locked"), isError: true }));
  tool("hang", forever);
  tool("flood", () => text("many words ".repeat(300_000)));
  server.connect(new StdioServerTransport());
}

const behaviours = {
  works: serve,
  slow: () => setTimeout(serve, 3500),
  crashes() {
    console.error("DATABASE_URL is not set");
    process.exit(3);
  },
  hangs: forever,
  floods: () => setInterval(() => process.stdout.write(`${"x".repeat(20_000)}\n`), 20),
  babbles: () => process.stdin.on("data", () => console.log('{"jsonrpc": "2.0", "id": 0, "result": "nonsense"}')),
};
behaviours[behaviour]();
