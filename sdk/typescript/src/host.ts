// The callbacks that an application supplies: tools, hooks, observers, and who answers approvals and questions.
import type { Abortable, Callbacks, Request } from './connection.js'
import { isStep, type Middleware, stepsOf, takeStep } from './middleware.js'
import { jsonSchema, load, type Schema } from './schema.js'
import { type Script, scriptedModel } from './script.js'
import type {
  ActivateResult,
  Activation,
  Answer,
  Approval,
  ApprovalRequest,
  Attachment,
  CheckOutputParams,
  Event,
  HostTool,
  ModelRequest,
  QuestionRequest,
  ToolOutput,
  ToolParams,
} from './types.js'

/** `signal` aborts when the result is no longer wanted. */
type Callback<A, R, C = Required<Abortable>> = (input: A, context: C) => R | Promise<R>

/** Who and what a tool is called for. */
export type ToolContext = Required<Abortable> &
  Omit<ToolParams, 'activation' | 'ofRun' | 'delegate' | 'name' | 'arguments'>

export interface ToolOptions<A> extends Omit<HostTool, 'parameters' | 'givesOutput' | 'outline'> {
  parameters: Schema<A>
  /** A string reaches the model as it is, an `Output` with its pictures, and any other result as JSON. */
  execute: Callback<A, unknown, ToolContext>
}

/** A function that a model can call. */
export interface Tool {
  readonly spec: HostTool
  readonly execute: Callback<unknown, unknown, ToolContext>
  /** Throws if the library's schema refuses the arguments. */
  readonly check: (input: unknown) => Promise<unknown>
  /** Gives `spec`, which is how a run's own tools are sent. */
  toJSON(): HostTool
}

/** Makes a function a tool. */
export function tool<A = Record<string, unknown>>({ parameters, execute, ...rest }: ToolOptions<A>): Tool {
  const owner = `the tool '${rest.name}'`
  for (const [option, value] of Object.entries(rest)) {
    if (typeof value !== 'function') continue
    const remedy = 'to decide call by call, set needsConfirmation: true and give the session an `approve` function'
    throw new TypeError(`${owner} takes no function as '${option}': ${remedy}`)
  }
  const schema = jsonSchema(parameters, owner)
  // A JSON Schema cannot say all that a library's does, so the library decides on any object that misses it.
  const outline = parameters['~standard'] && { type: 'object' }
  const spec = { ...rest, parameters: schema, outline, givesOutput: true }
  return {
    spec,
    check: (input) => load(parameters, input),
    execute: async (input, context) => execute(await load(parameters, input), context),
    toJSON: () => spec,
  }
}

/** A tool's result with pictures. Each is the bytes of a PNG, JPEG, GIF or WebP file. */
export class Output {
  constructor(
    readonly content: unknown,
    readonly images: Uint8Array[],
  ) {}
}

/** A picture, a PDF or a text, for the `attachments` of a run. */
export function attachment(name: string, data: Uint8Array): Attachment {
  return { name, data: base64(data) }
}

function base64(data: Uint8Array): string {
  return Buffer.from(data).toString('base64')
}

/** What a hook gives one frame: tools, and secrets to blank out of all that the run's tools return. */
export interface Equipment {
  tools?: Tool[]
  conceal?: string[]
}

export type OnActivate = Callback<Activation, Equipment>
export type Approver = Callback<ApprovalRequest, Approval | Answer>
export type Observer = (event: Event) => unknown
/** Gives the answer, or null to decline. */
export type OnQuestion = Callback<QuestionRequest, string | null>

/** A hook that the skills at these paths may use, besides the inline ones. */
export interface Hook {
  onActivate: OnActivate
  skills?: string[]
}

/** The part of a session's options that is the application's code. */
export interface HostOptions {
  tools?: Tool[]
  /** The hooks that skills name in `onActivate`. */
  onActivate?: Record<string, Hook | OnActivate>
  /** Answers when the policy asks. Without it, such calls are refused. */
  approve?: Approver
  /** Answers `ask_user`. Without it, the model is told that there is nobody to ask. */
  onQuestion?: OnQuestion
  /** Code around every model call and tool call. */
  middleware?: Middleware[]
  /** They get the events of every run, and should return quickly. */
  observers?: Observer[]
  /** Replies that take the place of a model, for tests. */
  script?: Script
  /** Gets the errors that a model or a chat's user is not shown. The default is `console.error`. */
  onError?: (error: unknown) => void
}

const SESSION = 0

export class Host implements Callbacks {
  readonly #tools = new Map<number, Tool[]>()
  readonly #hooks = new Map<string, Hook>()
  readonly #options: HostOptions
  readonly #model
  readonly offer

  constructor(options: HostOptions) {
    const { tools = [], onActivate = {}, middleware = [], observers = [], script } = options
    this.#options = { ...options, middleware: [...middleware], observers: [...observers] }
    this.#tools.set(SESSION, [...tools])
    this.#model = script === undefined ? undefined : scriptedModel(script)
    for (const [name, hook] of Object.entries(onActivate)) {
      this.#hooks.set(name, typeof hook === 'function' ? { onActivate: hook } : hook)
    }
    this.offer = {
      tools: specs(tools),
      hooks: [...this.#hooks].map(([name, { onActivate: _, ...rest }]) => ({ ...rest, name })),
      approver: Boolean(options.approve),
      onQuestion: Boolean(options.onQuestion),
      middleware: middleware.map(stepsOf),
      observer: observers.length > 0,
      scripted: Boolean(this.#model),
    }
  }

  answer(method: string, params: unknown, context: Required<Abortable>, request: Request): unknown {
    const { approve, onQuestion, middleware } = this.#options
    if (method === 'tool') return this.#callTool(params as ToolParams, context, request)
    if (method === 'checkArguments') return this.#checkArguments(params as ToolParams, request)
    if (isStep(method)) {
      const step = params as Record<string, unknown> & { middleware: number }
      const found = middleware?.[step.middleware]
      if (found) return takeStep(found, method, step, context)
    }
    if (method === 'model' && this.#model) return this.#model(params as ModelRequest)
    if (method === 'checkOutput' && request.loadOutput) {
      return request.loadOutput((params as CheckOutputParams).output).then(() => null)
    }
    if (method === 'activate') return this.#activate(params as Activation, context)
    if (method === 'approve' && approve) return approve(params as ApprovalRequest, context)
    if (method === 'ask' && onQuestion) return onQuestion(params as QuestionRequest, context)
    throw new Error(`this client cannot answer that '${method}'`)
  }

  observe(event: Event): void {
    for (const observer of this.#options.observers ?? []) {
      // This also catches what a plain function throws.
      new Promise((resolve) => resolve(observer(event))).catch((error) => this.report(error))
    }
  }

  report(error: unknown): void {
    try {
      if (this.#options.onError) this.#options.onError(error)
      else console.error('rolecast:', error)
    } catch (second) {
      console.error('rolecast:', error, second)
    }
  }

  release(activation: number): void {
    this.#tools.delete(activation)
  }

  #findTool({ activation, ofRun, delegate, name }: ToolParams, { options }: Request): Tool {
    let tools = ofRun ? options.tools : this.#tools.get(activation)
    if (delegate) {
      const delegates = options.delegates?.filter((one) => typeof one !== 'string')
      tools = delegates?.findLast((one) => one.name === delegate)?.tools ?? []
    }
    const found = tools?.find(({ spec }) => spec.name === name)
    if (!found) throw new Error(`this client has no tool named '${name}'`)
    return found
  }

  async #checkArguments(params: ToolParams, request: Request): Promise<void> {
    await this.#findTool(params, request).check(params.arguments)
  }

  async #callTool(params: ToolParams, context: Required<Abortable>, request: Request): Promise<ToolOutput> {
    const { activation, ofRun, delegate, name, arguments: input, ...call } = params
    const found = this.#findTool(params, request)
    const result = await found.execute(input, Object.assign(context, call))
    if (!(result instanceof Output)) return { content: result }
    return { content: result.content, images: result.images.map((image) => ({ data: base64(image) })) }
  }

  async #activate(activation: Activation, context: Required<Abortable>): Promise<ActivateResult> {
    // The shelf is made first, so that a release during the hook leaves nothing behind.
    const shelf: Tool[] = []
    this.#tools.set(activation.activation, shelf)
    const equipment = await this.#hooks.get(activation.hook)?.onActivate(activation, context)
    if (!equipment || Array.isArray(equipment) || typeof equipment.conceal === 'string') {
      throw new TypeError('a hook must return { tools: [...], conceal: [...] }')
    }
    shelf.push(...(equipment.tools ?? []))
    return { ...equipment, tools: specs(shelf) }
  }
}

function specs(tools: Tool[]): HostTool[] {
  if (!tools.every((one) => one.spec)) throw new TypeError('make each tool with tool({ ... })')
  return tools.map((one) => one.spec)
}
