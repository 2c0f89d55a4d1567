// A model that follows a script, for unit tests with no key and no network.
import { ToolError } from './errors.js'
import type { ModelReply, ModelRequest } from './types.js'

type Reply = string | ModelReply

/** The replies in turn, or a function that gives the reply to each request. */
export type Script = Reply[] | ((request: ModelRequest) => Reply | Promise<Reply>)

/** A scripted reply that calls one tool. */
export function toolCall(name: string, input: Record<string, unknown> = {}): ModelReply {
  return { calls: [{ name, arguments: input }] }
}

export function scriptedModel(script: Script): (request: ModelRequest) => Promise<ModelReply> {
  if (typeof script !== 'function' && !Array.isArray(script)) {
    throw new TypeError('a script is a list of replies, or a function that gives one')
  }
  let turn = 0
  return async (request) => {
    const reply = typeof script === 'function' ? await script(request) : script[turn++]
    if (reply === undefined) throw new ToolError('it has no reply left: add one to its script')
    return typeof reply === 'string' ? { content: reply } : reply
  }
}
