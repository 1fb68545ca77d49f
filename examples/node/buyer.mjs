// Places one order with the official A2A client, and asks you at the terminal whenever the supplier has a question.
// Usage: DRIVETHRU_KEY=… node buyer.mjs AGENT_URL CAPABILITY ARGUMENTS_AS_JSON ORDER_NUMBER
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { SendMessageRequest, Task } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver } from "@a2a-js/sdk/client";

const [url, skillId, argumentsAsJson, orderNumber] = process.argv.slice(2);
const authorization = { Authorization: `Bearer ${process.env.DRIVETHRU_KEY}` };

function giveUp(error) {
  console.error(error.message ?? error);
  process.exit(1);
}
process.on("uncaughtException", giveUp);
if (!orderNumber) giveUp("Usage: node buyer.mjs AGENT_URL CAPABILITY ARGUMENTS_AS_JSON ORDER_NUMBER");

// The card of a private agent is shown only with a key. The client looks for it under a URL that ends in a slash.
const fetchImpl = (address, init) => fetch(address, { ...init, headers: { ...init?.headers, ...authorization } });
const card = await new DefaultAgentCardResolver({ fetchImpl }).resolve(url.replace(/\/?$/, "/"));
const client = await new ClientFactory().createFromAgentCard(card);
const terminal = createInterface({ input: process.stdin });
const typedLines = terminal[Symbol.asyncIterator]();

async function send(fields, metadata) {
  const message = { messageId: randomUUID(), role: "ROLE_USER", ...fields };
  const request = SendMessageRequest.fromJSON({ message, metadata });
  return Task.toJSON(await client.sendMessage(request, { serviceParameters: authorization }));
}

async function choose(item) {
  console.log(item.text);
  for (const option of item.options) console.log(`  ${option.id}: ${option.label}`);
  const typed = (await typedLines.next()).value?.trim() ?? giveUp("No answer was given. Run this again to answer.");
  if (item.options.some((option) => option.id === typed)) return { selected: [typed] };
  return typed && (item.allow_other || !item.options.length) ? { other: typed } : choose(item);
}

// With an order number, running this program again finds the first order and places no second one.
const order = { parts: [{ data: JSON.parse(argumentsAsJson) }], metadata: { skillId } };
let task = await send(order, { "drivethru/reference": orderNumber });

while (task.status.state === "TASK_STATE_INPUT_REQUIRED") {
  const [question] = task.status.message.parts.flatMap((part) => part.data?.["drivethru/questions"] ?? []);
  const answers = {};
  for (const item of question.items) answers[item.id] = await choose(item);
  task = await send({ taskId: task.id, parts: [{ data: { "drivethru/answer": { question_id: question.id, answers } } }] });
}

terminal.close();
console.log(task.status.state, JSON.stringify(task.artifacts?.[0].parts ?? task.status.message?.parts));
process.exitCode = task.status.state === "TASK_STATE_COMPLETED" ? 0 : 1;
