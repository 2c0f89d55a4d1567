// What is particular to Node. The scenarios cover the rest.
import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { after, test } from 'node:test'
import { context, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { ClosedError, ForbiddenError, InvalidError, RunError, Session, tool } from 'rolecast'
import { z } from 'zod'
import * as mini from 'zod/mini'
import { z as z3 } from 'zod/v3'

const home = mkdtempSync(join(tmpdir(), 'rolecast-'))
Object.assign(process.env, { HOME: home, ROLECAST_HOME: home, ROLECAST_WORKSPACE: '' })
after(() => rmSync(home, { recursive: true }))

const named = (name, execute, parameters = {}) => tool({ name, description: '', parameters, execute })

test("a library's schema checks and converts too", async () => {
  const parameters = z.object({ n: z.int().refine((n) => n % 2 === 0, 'odd'), unit: z.string().default('kg') })
  const session = await Session.open({ tools: [named('weigh', ({ n, unit }) => n + unit, parameters)] })
  assert.equal((await session.call('weigh', { n: 2 })).content, '2kg')
  await assert.rejects(session.call('weigh', { n: 1 }), /n: odd/)
  await session.close()
})

test("a library's schema has the last word, before anybody is asked", async () => {
  const parameters = z.object({
    order: z.string().regex(/^ord-\d+$/i),
    code: z.string().trim().max(3),
    cents: z.number().max(500, 'Ask a manager').nullable(),
  })
  let asked = 0
  const refund = tool({
    name: 'refund',
    description: '',
    parameters,
    needsConfirmation: true,
    execute: (got) => got.code,
  })
  const good = { order: 'ORD-1', code: 'abc ', cents: 5 }
  const script = [JSON.stringify({ ...good, cents: 900 }), JSON.stringify(good)]
  const session = await Session.open({ tools: [refund], script, approve: () => ++asked && 'once' })
  await assert.rejects(session.call('refund', { ...good, cents: 900 }), /cents: Ask a manager/)
  assert.deepEqual([(await session.call('refund', good)).content, asked], ['abc', 1])
  const { output, messages } = await session.typed(parameters, 'Fill it in.', { messages: true })
  assert.equal(output.code, 'abc')
  assert.match(messages[2].content, /cents: Ask a manager/)
  await session.close()
})

test('a schema that gives no JSON Schema names its tool and the remedy', async () => {
  const small = mini.object({ x: mini.string().check(mini.trim()) })
  assert.throws(() => named('f', String, small), /tool 'f'.*z.toJSONSchema/)
  assert.throws(() => named('f', String, z3.object({})), /tool 'f'.*Zod 4/)
  assert.throws(() => named('f', String, z.object({ at: z.coerce.date() })), /tool 'f': Date.*z.iso.date/)
  const session = await Session.open({ tools: [named('f', ({ x }) => x, mini.toJSONSchema(small))] })
  assert.equal((await session.call('f', { x: ' a ' })).content, 'a')
  await session.close()
})

test('a function that nothing would call is refused', async () => {
  const refund = { name: 'refund', description: '', parameters: {}, execute: () => assert.fail('it paid') }
  for (const option of ['needsConfirmation', 'needsApproval']) {
    assert.throws(() => tool({ ...refund, [option]: () => true }), new RegExp(`'refund'.*'${option}'`))
  }
  for (const option of ['beforeTool', 'aprove']) {
    await assert.rejects(Session.open({ [option]() {} }), { name: 'InvalidError', message: new RegExp(option) })
  }
  await assert.rejects(Session.open({ onActivate: { hook: { onActivate() {}, approve() {} } } }), /'approve'/)
  const session = await Session.open({ tools: [tool(refund)] })
  await assert.rejects(session.call('refund', {}, { approve: () => 'no' }), /'approve' is a function/)
  await assert.rejects(session.stream('Hi.', { policy: { deny() {} } }).next(), /'deny' is a function/)
  await session.close()
})

test('a result may hold half a surrogate pair, and methods', async () => {
  const half = '😀'[0]
  const session = await Session.open({ tools: [named('cut', () => ({ [half]: `😀${half}\\ud83d`, method() {} }))] })
  assert.deepEqual(JSON.parse((await session.call('cut')).content), { '\ufffd': '😀\ufffd\\ud83d' })
  await session.close()
})

test('a session whose process died says so, and restarts', async () => {
  const kill = () => new Promise(() => process.kill(session.pid, 'SIGKILL'))
  const session = await Session.open({ tools: [named('kill', kill), named('one', () => 1)] })
  await assert.rejects(session.call('kill'), ClosedError)
  assert.equal(session.closed, true)
  await Promise.all([session.restart(), session.restart()])
  const { pid } = session
  await session.restart()
  assert.deepEqual([session.closed, session.pid, (await session.call('one')).content], [false, pid, '1'])
  await session.close()
  await assert.rejects(session.restart(), ClosedError)
})

test('every way to fail is a tool error', async () => {
  const failures = [() => ({ toJSON: () => JSON.parse('') }), () => () => {}, () => Promise.reject(Object.create(null))]
  const session = await Session.open({ tools: failures.map((execute, n) => named(`t${n}`, execute)), onError() {} })
  for (const n of failures.keys()) await assert.rejects(session.call(`t${n}`), { name: 'RunError' })
  await session.close()
})

test('closing ends the runs and reaps the process', async () => {
  const session = await Session.open({ tools: [named('close', () => session.close())] })
  await assert.rejects(session.call('close', {}, { signal: AbortSignal.abort() }), { name: 'AbortError' })
  await assert.rejects(session.call('close'), /cancelled/)
  await session[Symbol.asyncDispose]()
  assert.throws(() => process.kill(session.pid, 0), { code: 'ESRCH' })
  await assert.rejects(session.tools(), { name: 'ClosedError' })
})

test('a session left open does not outlive its program', () => {
  const code = `import { Session } from '${import.meta.resolve('rolecast')}'; await (await Session.open()).tools()`
  const ran = spawnSync(process.execPath, ['--input-type=module', '-e', code], { encoding: 'utf8', timeout: 60_000 })
  assert.deepEqual([ran.status, ran.stderr], [0, ''])
})

test('a missing binary is named', () => assert.rejects(Session.open({ binary: './absent' }), /cannot start .\/absent/))

test('a bare shape is refused, since it would check nothing', () =>
  assert.rejects(async () => Session.open({ tools: [named('t', () => '', { n: z.int() })] }), /z.object/))

test('only a named workspace brings file tools', async () => {
  for (const workspace of [undefined, home]) {
    const session = await Session.open({ workspace })
    assert.equal((await session.tools()).includes('read'), workspace === home)
    await session.close()
  }
})

test('callbacks run in the context of whoever started the run', async () => {
  const tenant = new AsyncLocalStorage()
  const approvers = {}
  const waiting = []
  const bothCalled = () => new Promise((resolve) => waiting.push(resolve) % 2 || waiting.forEach((wake) => void wake()))
  const login = () => {
    const atLogin = tenant.getStore()
    const execute = () => bothCalled().then(() => `${atLogin} ${tenant.getStore()}`)
    return { tools: [tool({ name: 'whoami', description: '', parameters: {}, needsConfirmation: true, execute })] }
  }
  const approve = ({ runId }) => {
    approvers[runId] = tenant.getStore()
    return 'once'
  }
  const skills = [{ name: 'crm', description: 'd', systemPrompt: 'p', onActivate: 'login' }]
  const session = await tenant.run('opener', () => Session.open({ skills, onActivate: { login }, approve }))
  const call = (runId) => tenant.run(runId, () => session.call('whoami', {}, { skills: ['crm'], runId }))
  const results = await Promise.all([call('ann'), call('bob')])
  assert.deepEqual(
    results.map(({ content }) => content),
    ['ann ann', 'bob bob'],
  )
  assert.deepEqual(approvers, { ann: 'ann', bob: 'bob' })
  await session.close()
})

test("a stream's callbacks, and their abort listeners, keep the context in which it was made", async () => {
  const tenant = new AsyncLocalStorage()
  const stop = new AbortController()
  const seen = []
  const login = (_, { signal }) => {
    seen.push(tenant.getStore())
    signal.addEventListener('abort', () => seen.push(tenant.getStore()))
    stop.abort()
    return new Promise(() => {})
  }
  const skills = [{ name: 'crm', description: 'd', systemPrompt: 'p', onActivate: 'login' }]
  const session = await tenant.run('opener', () => Session.open({ skills, onActivate: { login } }))
  const events = tenant.run('ann', () => session.stream('Hi.', { skills: ['crm'], signal: stop.signal }))
  const read = async () => {
    for await (const _ of events);
  }
  await assert.rejects(tenant.run('reader', read), /cancelled/)
  assert.deepEqual(seen, ['ann', 'ann'])
  await session.close()
})

test('a result may hold a bigint, a Map, a Set and a Date', async () => {
  const session = await Session.open({ tools: [named('all', () => [1n, new Map([['a', new Set([2])]]), new Date(0)])] })
  assert.equal((await session.call('all')).content, '["1",{"a":[2]},"1970-01-01T00:00:00.000Z"]')
  await session.close()
})

test("an error has its kind's class, and the hidden error as its cause", async () => {
  const cause = new Error('password')
  const session = await Session.open({
    script: [],
    middleware: [{ beforeTask: () => Promise.reject(cause) }],
    onError() {},
  })
  const error = await session.run('Hi.').catch((error) => error)
  const classes = [RunError, ForbiddenError, InvalidError, ClosedError]
  assert.deepEqual(
    classes.map((one) => error instanceof one),
    [true, true, false, false],
  )
  assert.equal(error.cause, cause)
  assert.doesNotMatch(error.message, /password/)
  await session.close()
})

test('a misspelled step of a middleware is refused', async () => {
  class Guard {
    beforeTools() {}
  }
  for (const one of [new Guard(), Guard]) await assert.rejects(Session.open({ middleware: [one] }), TypeError)
})

test("a run's spans go under the current span", async () => {
  const bodies = []
  const collector = createServer(async (request, response) => response.end(void bodies.push(await buffer(request))))
  await once(collector.listen(0, '127.0.0.1'), 'listening')
  const environment = { HOME: home, OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}` }
  const session = await Session.open({ environment, script: ['Hi.', 'Hi.'] })
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  const spans = ['a', 'b'].map((digit) => ({
    traceId: `${digit}1`.repeat(16),
    spanId: `${digit}2`.repeat(8),
    traceFlags: 1,
  }))
  const under = (span, work) => context.with(trace.setSpanContext(context.active(), span), work)
  await under(spans[0], () => session.run('Hi.'))
  for await (const _ of under(spans[1], () => session.stream('Hi.')));
  await session.close()
  collector.close()
  const sent = Buffer.concat(bodies).toString('hex')
  for (const { traceId, spanId } of spans) assert.ok(sent.includes(traceId) && sent.includes(spanId))
})
