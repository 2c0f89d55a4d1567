// Two real clients of the Agent Client Protocol against `rolecast acp`: the official SDK, and acpx.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import * as acp from "@agentclientprotocol/sdk";
import { asEditor, call, say, workspace } from "./kit.mjs";

// The root delegates each task. The delegate writes the file that the task names, or never answers.
async function project(t) {
  const { promise: isStuck, resolve: stick } = Promise.withResolvers();
  const space = await workspace(({ skill, task, results }) => {
    if (skill === "root") {
      return results.length ? say(`Reported: ${results[0]}`) : call("Skill", { skill_name: "scribe", prompt: task });
    }
    if (task === "hang") return new Promise(() => stick());
    return results.length ? say("all written") : call("write", { file_path: task, content: "noted\n" });
  });
  space.skill("scribe", "allowed-tools: write");
  t.after(space.close);
  return { ...space, isStuck };
}

test("the official SDK drives a delegate, an approval and a cancel, and loads the session again", async (t) => {
  const space = await project(t);
  const [updates, asked] = [[], []];
  const app = () =>
    acp
      .client({ name: "test" })
      .onNotification("session/update", ({ params }) => void updates.push(params.update))
      .onRequest("session/request_permission", ({ params }) => {
        asked.push(params.toolCall);
        const { optionId } = params.options.find((option) => option.kind === "allow_once");
        return { outcome: { outcome: "selected", optionId } };
      });
  const of = (kind) => updates.filter((update) => update.sessionUpdate === kind);
  const place = { cwd: space.folder, mcpServers: [] };

  const sessionId = await asEditor(space.start(["acp"]), app(), async (editor) => {
    const { sessionId } = await editor.request("session/new", place);
    const prompt = (text) => editor.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    assert.equal((await prompt("out.txt")).stopReason, "end_turn");
    const hanging = prompt("hang");
    await space.isStuck;
    await editor.notify("session/cancel", { sessionId });
    assert.equal((await hanging).stopReason, "cancelled");
    return sessionId;
  });
  assert.equal(readFileSync(join(space.folder, "out.txt"), "utf8"), "noted\n");
  const [delegate, write] = of("tool_call");
  assert.equal(write._meta.rolecast.parentToolCallId, delegate.toolCallId);
  assert.deepEqual(asked.map((it) => [it.toolCallId, it.content[0].newText]), [[write.toolCallId, "noted\n"]]);
  assert.ok(of("available_commands_update")[0].availableCommands.some((command) => command.name === "scribe"));

  updates.length = 0;
  await asEditor(space.start(["acp"]), app(), (editor) => editor.request("session/load", { sessionId, ...place }));
  assert.deepEqual(of("user_message_chunk").map((update) => update.content.text), ["out.txt", "hang"]);
  assert.match(of("agent_message_chunk")[0].content.text, /Reported: all written/);
});

test("acpx drives a delegate, an approval, a refusal and a cancel", async (t) => {
  const space = await project(t);
  const program = join(import.meta.dirname, "node_modules/.bin/acpx");
  const flags = ["--agent", `${process.env.ROLECAST} acp`, "--format", "json", "--ttl", "5"];
  const acpx = (...args) => promisify(execFile)(program, [...flags, ...args], { cwd: space.folder, env: space.env });
  await acpx("sessions", "new");
  try {
    const { stdout } = await acpx("--approve-all", "prompt", "yes.txt");
    assert.match(stdout, /session\/request_permission[^]*Reported: all written[^]*end_turn/);
    assert.ok(existsSync(join(space.folder, "yes.txt")));

    // acpx exits with a code of its own if it has refused every request.
    const refused = await acpx("--deny-all", "prompt", "no.txt").catch((error) => error);
    assert.match(refused.stdout, /The operator was asked, and refused/);
    assert.ok(!existsSync(join(space.folder, "no.txt")));

    const hanging = acpx("prompt", "hang");
    await space.isStuck;
    await acpx("cancel");
    assert.match((await hanging).stdout, /"stopReason":"cancelled"/);
  } finally {
    await acpx("sessions", "close");
  }
});
