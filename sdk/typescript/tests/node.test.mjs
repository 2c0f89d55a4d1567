// What is particular to Node. The scenarios cover the rest.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { Session, tool } from 'rolecast'
import { z } from 'zod'

const home = mkdtempSync(join(tmpdir(), 'rolecast-'))
Object.assign(process.env, { HOME: home, ROLECAST_HOME: home, ROLECAST_WORKSPACE: home })
after(() => rmSync(home, { recursive: true }))

const named = (name, execute, parameters = {}) => tool({ name, description: '', parameters, execute })

test("a library's schema checks and converts too", async () => {
  const parameters = z.object({ n: z.int().refine((n) => n % 2 === 0, 'odd'), unit: z.string().default('kg') })
  const session = await Session.open({ tools: [named('weigh', ({ n, unit }) => n + unit, parameters)] })
  assert.equal((await session.call('weigh', { n: 2 })).content, '2kg')
  await assert.rejects(session.call('weigh', { n: 1 }), /odd/)
  await session.close()
})

test('every way to fail is a tool error', async () => {
  const failures = [() => 1n, () => () => {}, () => Promise.reject(Object.create(null))]
  const session = await Session.open({ tools: failures.map((execute, n) => named(`t${n}`, execute)) })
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
