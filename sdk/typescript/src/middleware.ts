// An application's own code around every model call and tool call.
import { isDeepStrictEqual } from 'node:util'
import type { Abortable } from './connection.js'
import type {
  AnswerChange,
  AnswerStep,
  ContextChange,
  MiddlewareStep,
  ModelStep,
  ReplyChange,
  ReplyStep,
  ResultChange,
  ResultStep,
  TaskStep,
  ToolChange,
  ToolStep,
} from './types.js'

// biome-ignore lint/suspicious/noConfusingVoidType: a step that only looks returns nothing.
type Step<S, C> = (step: S, context: Required<Abortable>) => C | void | Promise<C | void>

/** Each step returns what it changes, or nothing. Throwing refuses the step, and the reason is a `ToolError`'s text. */
export interface Middleware {
  /** Called when a frame gets a task, such as a run's prompt. */
  beforeTask?: Step<TaskStep, ContextChange>
  /** Called when a frame is about to end with an answer. It can send the model back to work. */
  beforeAnswer?: Step<AnswerStep, AnswerChange>
  /** Called before each request to a model. */
  beforeModel?: Step<ModelStep, ContextChange>
  /** Called with each reply, after its text has streamed. */
  afterModel?: Step<ReplyStep, ReplyChange>
  /** Called before each tool call. The schema and the permission check come afterwards. */
  beforeTool?: Step<ToolStep, ToolChange>
  /** Called with each call's result. Throwing withholds the result, but does not undo the call. */
  afterTool?: Step<ResultStep, ResultChange>
}

/** Each step, with those of its keys that a change can replace. */
const CHANGEABLE: Record<MiddlewareStep, string[]> = {
  beforeTask: [],
  beforeAnswer: [],
  beforeModel: [],
  afterModel: ['content', 'calls'],
  beforeTool: ['arguments'],
  afterTool: ['status', 'content', 'images'],
}
const STEPS = Object.keys(CHANGEABLE) as MiddlewareStep[]

export function isStep(name: string): name is MiddlewareStep {
  return Object.hasOwn(CHANGEABLE, name)
}

/** The steps that it has. A misspelled one would guard nothing, so it is an error. */
export function stepsOf(middleware: Middleware): MiddlewareStep[] {
  const names = [middleware, Object.getPrototypeOf(middleware) ?? {}].flatMap(Object.getOwnPropertyNames)
  const isMethod = (name: string) => typeof Reflect.get(middleware, name) === 'function'
  const unknown = names.find((name) => /^(before|after)/.test(name) && !isStep(name) && isMethod(name))
  if (unknown) throw new TypeError(`middleware has no step named '${unknown}': the steps are ${STEPS.join(', ')}`)
  const steps = STEPS.filter((step) => middleware[step])
  if (!steps.length) throw new TypeError(`middleware must be an object with some of ${STEPS.join(', ')}`)
  return steps
}

/** Gives the change. One that was made to the step itself counts too. */
export async function takeStep(
  middleware: Middleware,
  method: MiddlewareStep,
  step: Record<string, unknown>,
  context: Required<Abortable>,
): Promise<object> {
  const before = new Map(CHANGEABLE[method].map((key) => [key, structuredClone(step[key])]))
  const change = (await middleware[method]?.(step as never, context)) ?? {}
  if (typeof change !== 'object') throw new TypeError(`${method} must return an object of changes, or nothing`)
  const changed = CHANGEABLE[method].filter((key) => !isDeepStrictEqual(step[key], before.get(key)))
  return { ...Object.fromEntries(changed.map((key) => [key, step[key]])), ...change }
}
