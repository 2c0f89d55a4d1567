// A temporary workspace, a scripted model on loopback, and the command that ROLECAST names.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Readable, Writable } from "node:stream";
import { json } from "node:stream/consumers";
import * as acp from "@agentclientprotocol/sdk";

export const say = (content) => ({ content });
export const calls = (list) => ({
  tool_calls: list.map(([name, input], index) => ({ index, function: { name, arguments: JSON.stringify(input) } })),
});
export const call = (name, input) => calls([[name, input]]);

// `script` gets the skill that asks, its latest task, the results since that task and its tools, and gives a reply.
export async function workspace(script) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "rolecast-")));
  process.on("exit", () => rmSync(root, { recursive: true, force: true }));
  const [folder, home] = [join(root, "workspace"), join(root, "home")];
  [folder, home].forEach((path) => mkdirSync(path));

  const model = createServer(async (request, response) => {
    const { messages, tools = [] } = await json(request);
    const start = messages.findLastIndex((message) => message.role === "user");
    const delta = await script({
      skill: /^ROLE:(\S+)/.exec(messages[0].content)?.[1] ?? "root",
      task: messages[start].content,
      results: messages.slice(start).filter((message) => message.role === "tool").map((message) => message.content),
      tools: tools.map((tool) => tool.function),
    });
    response.end(`data: ${JSON.stringify({ choices: [{ delta, finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`);
  });
  await once(model.listen(0, "127.0.0.1"), "listening");

  const url = `http://127.0.0.1:${model.address().port}/v1`;
  const env = { PATH: process.env.PATH, HOME: home, ROLECAST_MODEL: "openai:m", ROLECAST_BASE_URL: url };
  const file = (path, text) => {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  };
  const skill = (name, front = "") =>
    file(`.agents/skills/${name}/SKILL.md`, `---\nname: ${name}\ndescription: A skill.\n${front}\n---\nROLE:${name}\n`);
  const start = (args, more = {}, stdio = ["pipe", "pipe", "inherit"]) =>
    spawn(process.env.ROLECAST, args, { cwd: folder, env: { ...env, ...more }, stdio });
  const close = () => model.close().closeAllConnections();
  return { folder, env, file, skill, start, close };
}

// Runs `work` as a client of `rolecast acp`, with the official SDK. `app` has the client's handlers.
export async function asEditor(agent, app, work) {
  const exited = once(agent, "exit");
  const stream = acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout));
  try {
    return await app.connectWith(stream, async (editor) => {
      const clientCapabilities = { elicitation: { form: {} } };
      await editor.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
      return work(editor);
    });
  } finally {
    agent.stdin.end();
    await exited;
  }
}
