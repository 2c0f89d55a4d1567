// Runs the conformance suite against /mcp of `rolecast serve --http`. The arguments are the suite's.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { call, say, workspace } from "./kit.mjs";

// The suite calls tools and prompts by fixed names, so each is a skill that asks this many questions.
const questions = {
  test_simple_text: 0,
  test_simple_prompt: 0,
  test_error_handling: 0,
  test_tool_with_progress: 0,
  test_logging_tool: 0,
  test_reconnection: 0,
  test_streaming_elicitation: 1,
  test_input_required_result_elicitation: 1,
  test_input_required_result_request_state: 1,
  test_input_required_result_tampered_state: 1,
  test_input_required_result_multi_round: 2,
};
const space = await workspace(({ skill, results }) => {
  if (skill === "test_error_handling") return say("");
  const asks = results.length < questions[skill];
  return asks ? call("ask_user", { questions: [{ question: "Name?" }] }) : say("Hello, state-ok.");
});
for (const name of Object.keys(questions)) {
  space.skill(name, name === "test_error_handling" ? "output-schema: {type: object}" : "");
}
space.skill("plain");
space.file(".agents/skills/plain/references/notes.md", "Notes.\n");

const token = "a-token-of-enough-length";
const server = space.start(["serve", "--http", "127.0.0.1:0"], { ROLECAST_TOKEN: token }, ["ignore", 2, "pipe"]);
const port = await new Promise((resolve, reject) => {
  createInterface(server.stderr).on("line", (line) => line.includes("http://") && resolve(line.split(":").at(-1)));
  server.on("exit", reject);
});

// The suite cannot send a token, so this adds it and changes nothing else.
const proxy = createServer((incoming, outgoing) => {
  const headers = [...incoming.rawHeaders, "authorization", `Bearer ${token}`];
  const onward = request({ host: "127.0.0.1", port, path: "/mcp", method: incoming.method, headers, agent: false });
  onward.on("response", (answer) => {
    outgoing.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.on("error", () => outgoing.destroy()).pipe(outgoing);
  });
  onward.on("error", () => outgoing.destroy());
  outgoing.on("close", () => onward.destroy());
  incoming.pipe(onward);
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const args = ["server", "--url", `http://127.0.0.1:${proxy.address().port}/mcp`, ...process.argv.slice(2)];
const [code] = await once(spawn(join(import.meta.dirname, "node_modules/.bin/conformance"), args, { stdio: "inherit" }), "exit");
server.kill();
process.exit(code ?? 1);
