// The official TypeScript client against the skills of adapters/mcp/examples/serve.rs: node mcp-client.mjs PROGRAM
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const command = process.argv[2];
const client = new Client({ name: "test", version: "1" });
const faults = [];
client.onerror = (error) => faults.push(error.message);
await client.connect(new StdioClientTransport({ command }));
after(() => client.close());
const call = (name, task, options) => client.callTool({ name, arguments: { task } }, undefined, options);

test("lists the permitted skills as tools and as prompts", async () => {
  const expected = ["count", "echo", "split", "test_error_handling", "wait"];
  const names = (items) => items.map((item) => item.name);
  assert.deepEqual(names((await client.listTools()).tools), expected);
  assert.deepEqual(names((await client.listPrompts()).prompts), expected);
});

test("runs a skill", async () => {
  assert.deepEqual((await call("echo", "héllo")).content, [{ type: "text", text: "You said: héllo" }]);
});

test("gives structured content for an object, and text for other data", async () => {
  assert.deepEqual((await call("count", "a b c")).structuredContent, { words: 3 });
  assert.equal((await call("split", "a b")).content[0].text, '["a","b"]');
});

test("reports a failure and a refusal as errors", async () => {
  for (const [name, reason] of [
    ["test_error_handling", /out of order/],
    ["forbidden", /blocked by permission policy/],
  ]) {
    const result = await call(name, "go");
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, reason);
  }
});

test("reports progress, serves others meanwhile, and cancels", async () => {
  const stop = new AbortController();
  let waiting;
  const news = await new Promise((resolve) => {
    const onprogress = (news) => news.progress === 2 && resolve(news);
    waiting = call("wait", "", { signal: stop.signal, onprogress });
  });
  assert.equal(news.message, "wait is at step 1");
  assert.equal((await call("echo", "meanwhile")).isError, false);
  stop.abort("enough");
  await assert.rejects(waiting, /enough/);
  await client.ping();
});

test("gives a prompt", async () => {
  const { messages } = await client.getPrompt({ name: "echo", arguments: { task: "this" } });
  const texts = messages.map((message) => message.content.text);
  assert.deepEqual(texts, ["Echo.", "this"]);
});

test("has written nothing but protocol", () => assert.deepEqual(faults, []));

test("exits when its input closes, even during a call", () => {
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const session = [
    { id: 1, method: "initialize", params },
    { method: "notifications/initialized" },
    { id: 2, method: "tools/call", params: { name: "wait" } },
  ];
  for (const messages of [[], session]) {
    const input = messages.map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`).join("");
    assert.equal(spawnSync(command, { input, timeout: 60_000 }).status, 0);
  }
});
