// The official TypeScript client signs in and orders. It prints the URL to open, and reads the code. Usage: MCP_URL.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const lines = require("node:readline").createInterface({ input: process.stdin })[Symbol.asyncIterator]();

const kept = {};
const authProvider = {
  redirectUrl: "http://localhost:8447/back",
  clientMetadata: {
    client_name: "Fictional Editor",
    redirect_uris: ["http://localhost:8447/back"],
    grant_types: ["authorization_code", "refresh_token"],
    scope: "mcp offline_access",
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  redirectToAuthorization: (url) => console.log(String(url)),
};
const transport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });
const client = () => new Client({ name: "buyer", version: "1" });

(async () => {
  const first = transport();
  await client().connect(first).catch(() => {});
  await first.finishAuth((await lines.next()).value);
  const mcp = client();
  await mcp.connect(transport());
  const asked = await mcp.callTool({ name: "order", arguments: JSON.parse((await lines.next()).value) });
  const answer = { question_id: asked.structuredContent.questions[0].id, answers: { action: { selected: ["partial"] } } };
  console.log((await mcp.callTool({ name: "answer_question", arguments: answer })).structuredContent.status);
  process.exit(0);
})();
