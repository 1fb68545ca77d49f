// The same order API on Fastify or on Express. Each generates its own OpenAPI document. Usage: FRAMEWORK PORT.
const [framework, port] = process.argv.slice(2);
const order = {
  type: "object",
  required: ["sku"],
  properties: { sku: { type: "string" }, quantity: { type: "integer", minimum: 1 } },
};
const info = { title: "Orders", version: "1" };
const tags = { type: "array", items: { type: "string" } };
const echo = (request) => ({ id: request.params.id, query: { ...request.query }, body: request.body });

async function onFastify() {
  const app = require("fastify")();
  await app.register(require("@fastify/swagger"), { openapi: { info } });
  const params = { type: "object", properties: { id: { type: "string" } } };
  const querystring = { type: "object", properties: { tags } };
  app.post("/orders", { schema: { operationId: "order", body: order } }, echo);
  app.post("/orders/:id/cancel", { schema: { operationId: "cancel", params } }, echo);
  app.get("/orders", { schema: { operationId: "find", querystring } }, echo);
  app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());
  await app.listen({ port, host: "127.0.0.1" });
}

function onExpress() {
  const express = require("express");
  const api = require("@wesleytodd/openapi")({ openapi: "3.0.0", info });
  const reply = (request, response) => response.json(echo(request));
  const app = express().use(express.json()).use(api);
  const requestBody = { required: true, content: { "application/json": { schema: order } } };
  app.post("/orders", api.validPath({ operationId: "order", requestBody }), reply);
  app.post("/orders/:id/cancel", api.path({ operationId: "cancel" }), reply);
  app.get("/orders", api.path({ operationId: "find", parameters: [{ name: "tags", in: "query", schema: tags }] }), reply);
  app.listen(port, "127.0.0.1");
}

({ fastify: onFastify, express: onExpress })[framework]();
