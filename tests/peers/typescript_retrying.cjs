// The official TypeScript client sends each request again after a time-out. Usage: MCP_URL KEY REQUESTS.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const [url, key, requests] = process.argv.slice(2);

async function send(request) {
  const client = new Client({ name: "buyer", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } }));
  for (let tries = 1; tries < 30; tries++) {
    if (await client.callTool({ name: "call_tool", arguments: request }, undefined, { timeout: 2000 }).catch(() => null)) return tries;
  }
}

Promise.all(JSON.parse(requests).map(send)).then((tries) => {
  console.log(JSON.stringify(tries));
  process.exit(0);
});
