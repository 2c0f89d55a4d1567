// JSON-RPC with a `rolecast serve` child process.
import type { AsyncResource } from 'node:async_hooks'
import { type ChildProcessByStdio, spawn } from 'node:child_process'
import type { Socket } from 'node:net'
import { ClosedError, InvalidError, type RolecastError, refusal, ToolError } from './errors.js'
import { resultToJson, toJson, wellFormed } from './json.js'
import type { CallbackOrigin, CancelParams, Event, EventParams, Failure, ReleaseParams, RunOptions } from './types.js'

const MAX_MESSAGE_BYTES = 64 << 20
const CLOSE_TIMEOUT_MS = 5000
const CALLBACK_FAILED = -32000
const HIDDEN = 'the application had an internal error'

export interface Abortable {
  signal?: AbortSignal
}

export interface Callbacks {
  answer(method: string, params: unknown, context: Required<Abortable>, request: Request): unknown
  observe(event: Event): void
  report(error: unknown): void
  release(activation: number): void
}

interface Message {
  id?: number
  method?: string
  params?: unknown
  result?: unknown
  error?: Failure
}

/** A request under way: the events that are not yet read, and then its answer. */
export class Request {
  events: Event[] = []
  answer?: { result?: unknown; error?: RolecastError }
  wake?: () => void
  loadOutput?: (output: unknown) => Promise<unknown>
  /** The latest error of a callback that the model was not shown. */
  hiddenError?: unknown

  /**
   * `scope` holds the async context of whoever made the request, which its callbacks run in. `options` holds the
   * run's own tools.
   */
  constructor(
    readonly id: number,
    readonly scope: AsyncResource,
    readonly options: RunOptions = {},
  ) {}

  changed(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve
    })
  }
}

export class Connection {
  readonly #child: ChildProcessByStdio<Socket, Socket, null>
  readonly #host: Callbacks
  readonly #requests = new Map<number, Request>()
  /** The function that aborts each callback under way. */
  readonly #callbacks = new Map<number, () => void>()
  readonly #gone: Promise<void>
  #closed?: string
  #lastId = 0
  #unread = ''
  #waiters = 0

  constructor(binary: string, env: Record<string, string | undefined> | undefined, host: Callbacks) {
    this.#host = host
    const child = spawn(binary, ['serve'], { env, stdio: ['pipe', 'pipe', 'inherit'], windowsHide: true })
    this.#child = child as ChildProcessByStdio<Socket, Socket, null>
    child.on('error', (error) => {
      this.#closed ??= `cannot start ${binary} (${error.message}): install it, or set ROLECAST_BIN`
    })
    // A write fails only when the process has gone, which `close` reports.
    child.stdin.on('error', () => {})
    child.stdout.setEncoding('utf8').on('data', (text: string) => this.#read(text))
    this.#gone = new Promise((resolve) => {
      child.on('close', (code, signal) => resolve(this.#lose(signal ?? code)))
    })
  }

  get pid(): number | undefined {
    return this.#child.pid
  }

  get closed(): boolean {
    return this.#closed !== undefined
  }

  begin(method: string, params: object, scope: AsyncResource): Request {
    if (this.#closed) throw new ClosedError(this.#closed)
    const request = new Request(++this.#lastId, scope, (params as { options?: RunOptions }).options)
    this.#send({ id: request.id, method, params })
    this.#requests.set(request.id, request)
    return request
  }

  /** Waits for news of a request. Only a wait keeps Node alive, so a session left open never holds up its exit. */
  async wait(request: Request): Promise<void> {
    await this.#alive(request.changed())
  }

  notify(method: string, params: object): void {
    this.#send({ method, params })
  }

  async close(): Promise<void> {
    this.#closed ??= 'the session is closed'
    this.#child.stdin.end()
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), CLOSE_TIMEOUT_MS)
    await this.#alive(this.#gone)
    clearTimeout(timer)
  }

  async #alive(until: Promise<void>): Promise<void> {
    const handles = [this.#child, this.#child.stdout]
    if (this.#waiters++ === 0) for (const handle of handles) handle.ref()
    await until
    if (--this.#waiters === 0) for (const handle of handles) handle.unref()
  }

  #send(message: Message, replacer = toJson): void {
    const line = `${wellFormed(JSON.stringify({ jsonrpc: '2.0', ...message }, replacer))}\n`
    if (line.length * 3 > MAX_MESSAGE_BYTES && Buffer.byteLength(line) > MAX_MESSAGE_BYTES) {
      throw new InvalidError('a message is over 64 MiB: pass large data in a file')
    }
    if (this.#child.stdin.writable) this.#child.stdin.write(line)
  }

  #read(text: string): void {
    const lines = text.split('\n')
    lines[0] = this.#unread + lines[0]
    this.#unread = lines.pop() ?? ''
    try {
      for (const line of lines) this.#receive(JSON.parse(line))
    } catch (error) {
      this.#closed = `rolecast serve wrote something that is not its protocol: ${error}`
      this.#child.kill('SIGKILL')
    }
  }

  #receive({ id, method, params, result, error }: Message): void {
    if (method === 'event') {
      const { id, event } = params as EventParams
      const request = this.#requests.get(id)
      if (request?.events.push(event) === 1) request.wake?.()
    } else if (method === 'observed') {
      const { id, event } = params as EventParams
      const scope = this.#requests.get(id)?.scope
      if (scope) scope.runInAsyncScope(() => this.#host.observe(event))
      else this.#host.observe(event)
    } else if (id !== undefined) {
      if (method) this.#startCallback(id, method, params as CallbackOrigin)
      else this.#settle(id, { result, error: error && refusal(error) })
    } else if (method === 'cancel') {
      this.#callbacks.get((params as CancelParams).id)?.()
    } else if (method === 'release') {
      this.#host.release((params as ReleaseParams).activation)
    }
  }

  #settle(id: number, answer: Request['answer']): void {
    const request = this.#requests.get(id)
    if (!request) return
    this.#requests.delete(id)
    request.answer = answer
    request.wake?.()
  }

  #startCallback(id: number, method: string, { requestId, ...params }: CallbackOrigin): void {
    const request = this.#requests.get(requestId)
    if (!request) {
      this.#fail(id, 'the callback names no request: use a client and a command of the same release')
      return
    }
    const { scope } = request
    const controller = new AbortController()
    // The signal's listeners are the callback's code too.
    this.#callbacks.set(id, () => scope.runInAsyncScope(() => controller.abort()))
    void scope.runInAsyncScope(() => this.#answer(id, method, params, controller, request))
  }

  #fail(id: number, message: string): void {
    this.#send({ id, error: { code: CALLBACK_FAILED, message: message.slice(0, 1 << 16) } })
  }

  async #answer(
    id: number,
    method: string,
    params: unknown,
    controller: AbortController,
    request: Request,
  ): Promise<void> {
    // Node makes the signal at its first use, and most callbacks have none.
    const context = {
      get signal() {
        return controller.signal
      },
    }
    let hasReturned = false
    try {
      const result = (await this.#host.answer(method, params, context, request)) ?? null
      hasReturned = true
      this.#send({ id, result }, method === 'tool' ? resultToJson : toJson)
    } catch (error) {
      if (error instanceof ToolError) return this.#fail(id, error.message)
      this.#fail(id, hasReturned && method === 'tool' ? lostResult(error) : HIDDEN)
      // A callback that was told to stop usually does so by throwing.
      if (controller.signal.aborted) return
      request.hiddenError = error
      this.#host.report(error)
    } finally {
      this.#callbacks.delete(id)
    }
  }

  #lose(status: string | number | null): void {
    this.#closed ??= `rolecast serve has died, with exit status ${status}`
    for (const id of this.#requests.keys()) this.#settle(id, { error: new ClosedError(this.#closed) })
    for (const abort of this.#callbacks.values()) abort()
  }
}

function lostResult(error: unknown): string {
  const reason = error instanceof InvalidError ? error.message : 'it cannot be written as JSON'
  return `The call succeeded, so do not repeat it. Its result is lost, as ${reason}`
}
