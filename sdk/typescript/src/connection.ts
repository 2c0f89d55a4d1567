// JSON-RPC with a `rolecast serve` child process.
import type { AsyncResource } from 'node:async_hooks'
import { type ChildProcessByStdio, spawn } from 'node:child_process'
import { existsSync } from 'node:fs'
import type { Socket } from 'node:net'
import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import { ClosedError, RolecastError, refusal } from './errors.js'
import type { CallbackOrigin, CancelParams, Event, EventParams, Failure, ReleaseParams } from './types.js'

const MAX_MESSAGE_BYTES = 64 << 20
const CLOSE_TIMEOUT_MS = 5000
const CALLBACK_FAILED = -32000

export interface Abortable {
  signal?: AbortSignal
}

export interface Callbacks {
  answer(method: string, params: unknown, context: Required<Abortable>): unknown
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

  /** `scope` holds the async context of whoever made the request, which its callbacks run in. */
  constructor(
    readonly id: number,
    readonly scope: AsyncResource,
  ) {}

  changed(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve
    })
  }
}

export function findBinary(): string {
  const bundled = fileURLToPath(
    new URL(`../bin/rolecast${process.platform === 'win32' ? '.exe' : ''}`, import.meta.url),
  )
  return process.env.ROLECAST_BIN || (existsSync(bundled) ? bundled : 'rolecast')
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

  begin(method: string, params: object, scope: AsyncResource): Request {
    if (this.#closed) throw new ClosedError(this.#closed)
    const request = new Request(++this.#lastId, scope)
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

  #send(message: Message): void {
    const line = `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`
    if (line.length * 3 > MAX_MESSAGE_BYTES && Buffer.byteLength(line) > MAX_MESSAGE_BYTES) {
      throw new RolecastError('a message is over 64 MiB: pass large data in a file')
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
    const scope = this.#requests.get(requestId)?.scope
    if (!scope) {
      this.#fail(id, 'the callback names no request: use a client and a command of the same release')
      return
    }
    const controller = new AbortController()
    // The signal's listeners are the callback's code too.
    this.#callbacks.set(id, () => scope.runInAsyncScope(() => controller.abort()))
    void scope.runInAsyncScope(() => this.#answer(id, method, params, controller))
  }

  #fail(id: number, message: string): void {
    this.#send({ id, error: { code: CALLBACK_FAILED, message: message.slice(0, 1 << 16) } })
  }

  async #answer(id: number, method: string, params: unknown, controller: AbortController): Promise<void> {
    // Node makes the signal at its first use, and most callbacks have none.
    const context = {
      get signal() {
        return controller.signal
      },
    }
    try {
      const result = (await this.#host.answer(method, params, context)) ?? null
      if (['function', 'symbol'].includes(typeof result)) throw new TypeError('the result cannot be written as JSON')
      this.#send({ id, result })
    } catch (error) {
      this.#fail(id, describe(error))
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

function describe(error: unknown): string {
  return error instanceof Error || typeof error === 'string' ? String(error) : inspect(error)
}
