import { AsyncResource } from 'node:async_hooks'
import { findBinary } from './binary.js'
import { chatResponse } from './chat.js'
import { type Abortable, Connection, type Request } from './connection.js'
import { ClosedError, runError } from './errors.js'
import { Host, type HostOptions } from './host.js'
import { jsonSchema, load, type Schema } from './schema.js'
import { traceparent } from './traces.js'
import type {
  Caller,
  Changes,
  Declared,
  Event,
  EventType,
  FollowOptions,
  Hit,
  ResumeOptions,
  RunOptions,
  RunResult,
  RunSummary,
  RunsParams,
  Settings,
  SkillDefinition,
  Undone,
} from './types.js'

export type { Abortable }

const PROTOCOL = 1
const WINDOW = 256

/** The command's settings, and what only an application can give. */
export interface SessionOptions extends Settings, HostOptions {
  /**
   * The folder that tools work in, and that rolecast.toml and skills are read from. Without it, the session has no
   * tools for files or commands.
   */
  workspace?: string
  /** Inline skills. */
  skills?: SkillDefinition[]
  /** The types of event that observers get. The default is all. */
  observedEvents?: EventType[]
  /** The command to start. */
  binary?: string
  /** Its whole environment, in place of this process's. */
  environment?: Record<string, string | undefined>
}

/** The result of a run whose answer has a type. */
export type Typed<T> = Omit<RunResult, 'output'> & { output: T }

export interface ChatOptions extends Omit<RunOptions, 'events' | 'messages'>, Abortable {
  /** Whether the chat's user is asked to approve the calls that wait. */
  userApproves?: boolean
}

/** A `rolecast serve` process. It carries any number of runs at once. */
export class Session implements AsyncDisposable {
  readonly #host: Host
  readonly #connect: () => Connection
  readonly #opening: object
  #connection: Connection
  #opened: Promise<void>
  #isClosedForGood = false

  private constructor(host: Host, connect: () => Connection, opening: object) {
    this.#host = host
    this.#connect = connect
    this.#opening = opening
    this.#connection = connect()
    this.#opened = this.#open()
  }

  /** Starts the process. */
  static async open(options: SessionOptions = {}): Promise<Session> {
    if (typeof options !== 'object') throw new TypeError("give the options as an object, as in { workspace: '.' }")
    const { tools, onActivate, approve, onQuestion, middleware, observers, script, onError, ...rest } = options
    const { workspace, skills, observedEvents, binary, environment, ...settings } = rest
    const host = new Host({ tools, onActivate, approve, onQuestion, middleware, observers, script, onError })
    const connect = () => new Connection(binary ?? findBinary(), environment, host)
    const opening = { protocol: PROTOCOL, workspace, settings, skills, observedEvents, ...host.offer }
    const session = new Session(host, connect, opening)
    await session.#opened
    return session
  }

  /** The id of the process. */
  get pid(): number | undefined {
    return this.#connection.pid
  }

  /** Whether the session was closed, or its process has died. */
  get closed(): boolean {
    return this.#connection.closed
  }

  /** Starts a new process with the same options if the last has died, and otherwise does nothing. */
  async restart(): Promise<void> {
    if (this.#isClosedForGood) throw new ClosedError('the session is closed')
    if (this.closed) {
      this.#connection = this.#connect()
      this.#opened = this.#open()
    }
    await this.#opened
  }

  /** Runs a prompt. Every ending but an answer throws a `RunError`. */
  run(prompt: string, options?: RunOptions & Abortable): Promise<RunResult> {
    return this.#finish('run', { prompt }, options)
  }

  /** Runs a prompt as events, of which the last holds the result. Leaving the loop cancels the run. */
  stream(prompt: string, options?: RunOptions & Abortable): AsyncGenerator<Event, void> {
    return this.#stream('run', { prompt }, currentScope(), options)
  }

  /** Runs a prompt whose answer must meet a schema. The model gets two turns to repair one that does not. */
  async typed<T>(answer: Schema<T>, prompt: string, options?: RunOptions & Abortable): Promise<Typed<T>> {
    return this.#typed('run', { prompt }, answer, { ...options, outputSchema: jsonSchema(answer, 'the answer') })
  }

  /** Answers what the AI SDK's `useChat` has posted. If the run cannot start, it throws. */
  chatResponse(body: unknown, { userApproves, signal, ...options }: ChatOptions = {}): Promise<Response> {
    const gone = new AbortController()
    const stoppable = { ...options, signal: signal ? AbortSignal.any([signal, gone.signal]) : gone.signal }
    const chunks = this.#stream('chat', { body, userApproves }, currentScope(), stoppable)
    return chatResponse(
      chunks,
      () => gone.abort(),
      (error) => this.#host.report(error),
    )
  }

  /** Makes one tool call, `Skill` included, under the same check as a model's. */
  call(name: string, input: Record<string, unknown> = {}, options?: RunOptions & Abortable): Promise<RunResult> {
    return this.#finish('call', { name, arguments: input }, options)
  }

  /** Continues a run from the journal. Nothing that it finished is done again. */
  resume(runId: string, options?: ResumeOptions & Abortable): Promise<RunResult> {
    return this.#finish('resume', { runId }, options)
  }

  /** `resume`, as events. */
  streamResume(runId: string, options?: ResumeOptions & Abortable): AsyncGenerator<Event, void> {
    return this.#stream('resume', { runId }, currentScope(), options)
  }

  /** `resume`, for a run that `typed` began. */
  typedResume<T>(answer: Schema<T>, runId: string, options?: ResumeOptions & Abortable): Promise<Typed<T>> {
    return this.#typed('resume', { runId }, answer, options)
  }

  /** Steers a run at work, which reads the message before its next request. It throws if the run has ended. */
  async send(runId: string, message: string, caller?: Caller): Promise<void> {
    await this.#request('send', { runId, message, caller })
  }

  /** Cancels a run, also one of another replica's, and waits for its end. */
  async stop(runId: string, caller?: Caller): Promise<void> {
    await this.#request('stop', { runId, caller })
  }

  /** The events of a run that somebody else has started. Leaving the loop does not cancel the run. */
  follow(runId: string, options?: FollowOptions & Abortable): AsyncGenerator<Event, void> {
    return this.#stream('follow', { runId }, currentScope(), options)
  }

  /** Is a Temporal worker with this session's tools, hooks and middleware, until the signal or `close`. */
  async work({ signal }: Abortable = {}): Promise<void> {
    resultOf(await this.#settled('work', {}, signal))
  }

  /** The names of the tools. */
  tools(): Promise<string[]> {
    return this.#request('tools', {})
  }

  /** The skills that best match a query, best first. */
  search(query: string, limit?: number): Promise<Hit[]> {
    return this.#request('search', { query, limit })
  }

  /** The skills that a caller can see. */
  skills(caller?: Caller): Promise<SkillDefinition[]> {
    return this.#request('skills', { caller })
  }

  /** Registers a skill for the runs that start from now on. With an `owner`, only that caller can see it. */
  async addSkill(skill: SkillDefinition, owner?: string): Promise<void> {
    await this.#request('addSkill', { skill, owner })
  }

  /** Takes a skill from the runs that start from now on. */
  async removeSkill(name: string, owner?: string): Promise<void> {
    await this.#request('removeSkill', { name, owner })
  }

  /** What a skill or a plugin declares, and whether that is approved. */
  declared(name: string): Promise<Declared> {
    return this.#request('declared', { name })
  }

  /** Approves what a skill or a plugin declares, in this workspace and until its files change. */
  approveSkill(name: string, options?: { revoke?: boolean }): Promise<Declared> {
    return this.#request('approveSkill', { name, ...options })
  }

  /** The messages of a stored conversation. */
  history(conversation: string, caller?: Caller): Promise<Record<string, unknown>[]> {
    return this.#request('history', { conversation, caller })
  }

  /** The stored runs with their usage, latest first. */
  runs(query: RunsParams = {}): Promise<RunSummary[]> {
    return this.#request('runs', query)
  }

  /** Erases a caller's runs, conversations and skills, and gives the number of runs. */
  forget(caller: string): Promise<number> {
    return this.#request('forget', { caller })
  }

  /** What a run changed in the workspace, by tools or commands. */
  diff(runId: string, caller?: Caller): Promise<Changes> {
    return this.#request('diff', { runId, caller })
  }

  /** Takes back a run's changes, and keeps every later one. */
  undo(runId: string, caller?: Caller): Promise<Undone> {
    return this.#request('undo', { runId, caller })
  }

  /** Reverses `undo` for these files and folders, or for all. */
  redo(runId: string, caller?: Caller, files?: string[]): Promise<Undone> {
    return this.#request('redo', { runId, caller, files })
  }

  /** Cancels the runs under way, and waits for the process to end. */
  close(): Promise<void> {
    this.#isClosedForGood = true
    return this.#connection.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #open(): Promise<void> {
    const connection = this.#connection
    try {
      await this.#request('open', this.#opening)
    } catch (error) {
      await connection.close()
      throw error
    }
  }

  async #request<T>(method: string, params: object): Promise<T> {
    return resultOf(await this.#settled(method, params))
  }

  async #settled(method: string, params: object, signal?: AbortSignal, answer?: Schema<unknown>): Promise<Request> {
    const [request, end] = this.#begin(method, params, currentScope(), signal)
    request.loadOutput = answer && ((output) => load(answer, output))
    while (!request.answer) await this.#connection.wait(request)
    await end()
    return request
  }

  async #finish(
    method: string,
    params: object,
    { signal, ...options }: RunOptions & Abortable = {},
    answer?: Schema<unknown>,
  ): Promise<RunResult> {
    const whole = { ...params, options: { traceparent: traceparent(), ...options } }
    return done(await this.#settled(method, whole, signal, answer), signal)
  }

  async #typed<T>(method: string, params: object, answer: Schema<T>, options?: RunOptions): Promise<Typed<T>> {
    const hasValidator = Boolean(answer['~standard'])
    const checks = { checkOutput: hasValidator, checkReplacesSchema: hasValidator }
    const result = await this.#finish(method, params, { ...options, ...checks }, answer)
    return { ...result, output: await load(answer, result.output) }
  }

  /** It is given the scope, because a generator runs in that of its reader, who may be somebody else. */
  async *#stream(
    method: string,
    params: object,
    scope: AsyncResource,
    { signal, ...options }: Abortable = {},
  ): AsyncGenerator<Event, void> {
    const connection = this.#connection
    const traced = { traceparent: scope.runInAsyncScope(traceparent), ...options }
    const [request, end] = this.#begin(method, { ...params, options: traced, window: WINDOW }, scope, signal)
    let read = 0
    try {
      while (request.events.length || !request.answer) {
        if (!request.events.length) await connection.wait(request)
        for (const event of request.events.splice(0)) {
          yield event
          if (++read % (WINDOW / 2) === 0) connection.notify('credit', { id: request.id, events: WINDOW / 2 })
        }
      }
    } finally {
      await end()
    }
    done(request, signal)
  }

  /** Gives a request, and a function that cancels it unless it has ended. After that, its run can be resumed. */
  #begin(method: string, params: object, scope: AsyncResource, signal?: AbortSignal): [Request, () => Promise<void>] {
    signal?.throwIfAborted()
    const request = this.#connection.begin(method, params, scope)
    const cancel = () => this.#connection.notify('cancel', { id: request.id })
    signal?.addEventListener('abort', cancel)
    const end = async () => {
      signal?.removeEventListener('abort', cancel)
      if (!request.answer) cancel()
      while (!request.answer) await this.#connection.wait(request)
    }
    return [request, end]
  }
}

/** Captures what every `AsyncLocalStorage` holds now. */
function currentScope(): AsyncResource {
  return new AsyncResource('RolecastRequest')
}

function resultOf<T>({ answer }: Request): T {
  if (answer?.error) throw answer.error
  return answer?.result as T
}

function done(request: Request, signal?: AbortSignal): RunResult {
  const result = resultOf<RunResult>(request)
  if (result.status === 'done') return result
  throw runError(result, result.status === 'failed' ? request.hiddenError : signal?.reason)
}
