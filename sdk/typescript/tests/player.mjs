// Plays a scenario: see sdk/scenarios/cases.py.
import { once } from 'node:events'
import { json } from 'node:stream/consumers'
import {
  ClosedError,
  ForbiddenError,
  InvalidError,
  NotFoundError,
  Output,
  RolecastError,
  RunError,
  Session,
  ToolError,
  tool,
} from 'rolecast'
import { z } from 'zod'

const plan = await json(process.stdin)
const counts = { ticks: 0, stalls: 0 }
const stalled = new AbortController()
const hidden = []
const observed = []
let session

const simple = (name, execute, more) => tool({ name, description: '', parameters: z.object({}), execute, ...more })
function fail() {
  throw new Error('out of order')
}

async function stall(_, { signal }) {
  counts.stalls++
  stalled.abort()
  await once(signal, 'abort')
  counts.stalls--
}

const tools = [
  simple('add', ({ a, b }) => ({ sum: a + b }), { parameters: z.object({ a: z.int(), b: z.int() }) }),
  simple('echo', ({ text, times }) => text.repeat(times), { parameters: { type: 'object' } }),
  simple('fail', fail),
  simple('refuse', () => Promise.reject(new ToolError('closed today'))),
  simple('photo', () => new Output('a dot', [Buffer.from('GIF89a\x01\0\x01\0\0\0\0;')])),
  simple('wipe', () => 'wiped', { needsConfirmation: true }),
  simple('tick', () => void counts.ticks++),
  simple('stall', stall),
  simple('nested', async () => (await session.call('add', { a: 2, b: 3 })).content),
  simple('kill', () => process.kill(session.pid, 'SIGKILL')),
  simple('steer', () => session.send('steered', '["turned"]')),
  simple('who', (_, { caller, idempotencyKey, metadata }) => [caller, idempotencyKey, metadata]),
  simple('exit', () => process.exit(0)),
]
const login = ({ caller }) => ({ tools: [simple('whoami', () => `${caller} token-1234`)], conceal: ['token-1234'] })

async function collect(events) {
  const all = []
  for await (const event of events) all.push(event)
  return all
}

const guard = {
  beforeTask({ task }) {
    if (task.includes('forbidden')) throw new ToolError('not here')
  },
  beforeAnswer: async ({ answer }) => (answer === 'draft' ? { sendBack: '["final"]' } : undefined),
  beforeModel: ({ request }) => (request.messages.at(-1).content === '["nudge"]' ? { context: '["nudged"]' } : {}),
  afterModel: ({ content }) => (content === 'rude' ? { content: 'polite' } : {}),
  beforeTool(step) {
    if (step.name === 'add') step.arguments.a = 20
    if (step.name === 'who') fail()
    if (step.name === 'tick') return { ask: 'It counts.' }
  },
  afterTool: ({ name }) => (name === 'echo' ? { content: '' } : {}),
}

function addTools(holder) {
  if (holder?.tools) holder.tools = holder.tools.map((text) => simple('mine', () => text))
  holder?.delegates?.forEach(addTools)
}

const total = z.object({ total: z.int().refine((n) => n % 2 === 1, 'must be odd'), tags: z.array(z.string()) })

const steps = {
  run: ({ prompt, options }) => session.run(prompt, options),
  stream: ({ prompt, options }) => collect(session.stream(prompt, options)),
  typed: ({ prompt, options }) => session.typed(total, prompt, options),
  typedResume: ({ runId, options }) => session.typedResume(total, runId, options),
  skills: ({ owner }) => session.skills({ id: owner }),
  addSkill: ({ skill, owner }) => session.addSkill(skill, owner),
  removeSkill: ({ name, owner }) => session.removeSkill(name, owner),
  declared: ({ name }) => session.declared(name),
  approveSkill: ({ name }) => session.approveSkill(name),
  revokeSkill: ({ name }) => session.approveSkill(name, { revoke: true }),
  history: ({ name, owner }) => session.history(name, { id: owner }),
  runs: ({ owner }) => session.runs({ caller: owner }),
  forget: ({ owner }) => session.forget(owner),
  hidden: async () => hidden,
  observed: async () => observed,
  call: (step) => session.call(step.name, step.arguments, step.options),
  resume: ({ runId, options }) => session.resume(runId, options),
  streamResume: ({ runId, options }) => collect(session.streamResume(runId, options)),
  tools: () => session.tools(),
  search: ({ query }) => session.search(query, 1),
  counts: () => session.tools().then(() => counts),
  cancel: ({ prompt, options }) => session.run(prompt, { ...options, signal: stalled.signal }),
  async abandon({ prompt }) {
    for await (const { type } of session.stream(prompt)) if (type === 'callStarted') return type
  },
  crowd: ({ prompt }) => Promise.all(Array.from({ length: 50 }, async () => (await session.run(prompt)).content)),
  async slow({ prompt }) {
    const events = session.stream(prompt)
    await events.next()
    for (let other = 0; other < 100; other++) await session.run('["ok"]')
    return { ticks: counts.ticks, events: 1 + (await collect(events)).length }
  },
}

function failure(error) {
  if (!(error instanceof RolecastError)) throw error
  const sort = error instanceof RunError ? 'run' : error instanceof ClosedError ? 'closed' : 'refused'
  const kinds = { invalid: InvalidError, notFound: NotFoundError, forbidden: ForbiddenError }
  const kind = Object.keys(kinds).find((kind) => error instanceof kinds[kind])
  return { error: sort, message: error.message, result: error.result, kind }
}

const approvers = { throw: fail, reason: () => ({ decision: 'no', reason: 'Not today.' }) }
const print = (outcome) => console.log(JSON.stringify(outcome))

try {
  const { guard: isGuarded, ...extras } = plan.extras
  session = await Session.open({
    ...extras,
    middleware: isGuarded ? [{ afterTool() {} }, guard] : [],
    observers: extras.observedEvents ? [({ type }) => observed.push(type)] : [],
    onError: (error) => hidden.push(error.message),
    ...plan.settings,
    skills: plan.skills,
    tools,
    onActivate: { login: { onActivate: login, skills: ['shelf/trusted'] }, broken: fail },
    approve: plan.approve ? (approvers[plan.approve] ?? (() => plan.approve)) : undefined,
    onQuestion: ({ questions }) => (questions[0].question === 'Where?' ? 'east' : null),
  })
  for (const step of plan.steps) {
    addTools(step.options)
    print(await steps[step.do](step).then((value = null) => ({ value }), failure))
  }
  await session.close()
} catch (error) {
  print(failure(error))
}
