// Does with the `rolecast` command what a user would, for one client scenario: node conformance-client.mjs URL
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import * as acp from "@agentclientprotocol/sdk";
import { asEditor, calls, say, workspace } from "./kit.mjs";

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");

function grant() {
  if (context.idp_id_token) {
    const { idp_issuer: issuer, idp_token_endpoint: tokenEndpoint, idp_client_id: clientId } = context;
    return { type: "enterprise", issuer, tokenEndpoint, clientId, idToken: context.idp_id_token };
  }
  if (context.valid_jwt) return { type: "jwt-bearer", assertion: context.valid_jwt };
  if (!scenario.includes("client-credentials")) return undefined;
  return { type: "client-credentials", privateKey: context.private_key_pem, algorithm: context.signing_algorithm };
}

// The model calls each tool that it is offered, unless the scenario says which.
function callsFor(tools) {
  if (context.toolCalls) return context.toolCalls.map((call) => [`mcp__it__${call.name}`, call.arguments]);
  const offered = tools.filter((tool) => tool.name.startsWith("mcp__"));
  const samples = { number: 1, integer: 1, boolean: true, string: "a" };
  const sample = ({ required = [], properties }) =>
    Object.fromEntries(required.map((name) => [name, samples[properties[name].type]]));
  return offered.map((tool) => [tool.name, sample(tool.parameters)]);
}

const space = await workspace(({ results, tools }) => {
  const wanted = callsFor(tools);
  return results.length || !wanted.length ? say("Done.") : calls(wanted);
});
const oauth = {
  clientId: context.client_id,
  clientSecret: context.client_secret,
  issuer: context.issuer,
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
  grant: grant(),
  dpop: scenario.includes("dpop"),
};
// The suite starts all scenarios at once, so each is slow.
space.file("mcp.json", JSON.stringify({ it: { url: process.argv[2], oauth, startTimeout: 170_000 } }));
space.file("browser", '#!/bin/sh\nexec curl --silent --location "$1"\n');
chmodSync(join(space.folder, "browser"), 0o755);

const config = ["--mcp-config", "mcp.json"];
async function succeeds(...args) {
  const child = space.start([...args, ...config], { BROWSER: join(space.folder, "browser") }, ["ignore", 2, 2]);
  return (await once(child, "exit"))[0] === 0;
}

// Gives all that the editor was shown. Its user takes each default, and otherwise the first choice.
async function holdSession() {
  let shown = "";
  const commands = [];
  const app = acp
    .client({ name: "conformance" })
    .onNotification("session/update", ({ params: { update } }) => {
      shown += JSON.stringify(update);
      commands.push(...(update.availableCommands ?? []).filter((command) => command.name.startsWith("mcp__")));
    })
    .onRequest("elicitation/create", ({ params }) => {
      const choices = params.requestedSchema.properties.answer1.enum ?? ["a"];
      return { action: "accept", content: params.message.includes("Leave it blank for") ? {} : { other1: choices[0] } };
    });
  await asEditor(space.start(["acp", "--no-builtins", "--allow", "mcp__it", ...config]), app, async (editor) => {
    const { sessionId } = await editor.request("session/new", { cwd: space.folder, mcpServers: [] });
    const prompt = (text) => editor.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    await prompt("Use the tools.");
    for (const { name } of commands) await prompt(`/${name} a`).catch(console.error);
  });
  console.error(shown);
  return shown;
}

if (scenario === "sep-2640-client-no-prefetch") {
  await holdSession();
  await succeeds("mcp", "skills", "it");
} else if (scenario.startsWith("sep-2640-")) {
  await succeeds("add", "--yes", "mcp:it/pdf-processing");
} else if (scenario === "json-schema-2020-12-preservation") {
  // A provider's adapter rewrites what its API refuses, so this takes the schema from the library's example.
  const example = (...args) =>
    String(execFileSync(join(process.env.ROLECAST, "../examples/call"), [join(space.folder, "mcp.json"), ...args]));
  example("mcp__it__json_schema_echo", `{"schema": ${/ (.*)/.exec(example())[1]}}`);
} else {
  // A user logs in when told to, but not for ever.
  let logins = 0;
  while ((await holdSession()).includes("rolecast mcp login it") && logins++ < 3) {
    if (!(await succeeds("mcp", "login", "it"))) break;
  }
}
space.close();
