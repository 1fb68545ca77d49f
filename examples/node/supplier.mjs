// A REST API that learns who orders and asks a question when stock is short. It uses no library of Drive-Thru's.
// Usage: SHOP_TOKEN=… node supplier.mjs PORT
import swagger from "@fastify/swagger";
import Fastify from "fastify";

const app = Fastify();
await app.register(swagger, { openapi: { info: { title: "Fictional Bolts", version: "1" } } });
app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());

let inStock = 60;

// Only the site has this token, which is why its headers can be believed.
async function checkToken(request, reply) {
  if (request.headers.authorization !== `Bearer ${process.env.SHOP_TOKEN}`) return reply.code(401).send();
}

const header = (request, name) => request.headers[name] && decodeURIComponent(request.headers[name]);

const shortage = () => ({
  topic: "stock-shortage",
  items: [
    {
      id: "action",
      text: `Only ${inStock} are in stock. How should we go on?`,
      options: [
        { id: "partial", label: "Ship what is in stock" },
        { id: "backorder", label: "Ship the rest later" },
      ],
    },
  ],
});

const body = { type: "object", required: ["quantity"], properties: { quantity: { type: "integer", minimum: 1 } } };

app.post("/orders", { schema: { operationId: "order", body }, onRequest: checkToken }, async (request, reply) => {
  const answer = JSON.parse(header(request, "drivethru-answer") ?? "null");
  const { quantity } = request.body;
  if (answer?.declined) return reply.code(409).send({ message: "Too few are in stock, so nothing was ordered." });
  // A 4xx reply says that nothing was done. The site sends the request again once it has the answer.
  if (quantity > inStock && !answer) return reply.code(409).send({ "drivethru/question": shortage() });

  const shipped = Math.min(quantity, inStock);
  if (!header(request, "drivethru-test")) inStock -= shipped;
  return {
    customer: header(request, "drivethru-caller"),
    orderNumber: header(request, "drivethru-reference"),
    shipped,
    shippedLater: answer?.answers.action.selected[0] === "backorder" ? quantity - shipped : 0,
  };
});

await app.listen({ port: Number(process.argv[2]), host: "127.0.0.1" });
