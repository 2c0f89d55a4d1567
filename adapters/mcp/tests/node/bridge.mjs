// Puts a stdio server behind HTTP, which is all that the conformance suite speaks: node bridge.mjs PORT PROGRAM ARG…
// Each session gets its own process, and messages pass through unchanged.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const [port, command, ...args] = process.argv.slice(2);
const sessions = new Map();

async function open() {
  const server = new StdioClientTransport({ command, args });
  const session = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, session),
  });
  let relatedRequestId;
  session.onmessage = (message) => {
    relatedRequestId = message.id ?? relatedRequestId;
    server.send(message);
  };
  server.onmessage = (message) => session.send(message, { relatedRequestId }).catch(console.error);
  await server.start();
  return session;
}

createServer(async (request, response) => {
  const session = sessions.get(request.headers["mcp-session-id"]) ?? (await open());
  await session.handleRequest(request, response);
}).listen(Number(port), "127.0.0.1");
