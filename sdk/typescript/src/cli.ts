#!/usr/bin/env node
// `npx rolecast` runs the command of this platform's package.
import { spawn } from 'node:child_process'
import { constants } from 'node:os'
import { packagedBinary } from './binary.js'

// `PATH` is not tried, since the `rolecast` there may be this very script.
const binary = process.env.ROLECAST_BIN || packagedBinary()
if (!binary) {
  const wanted = `rolecast-${process.platform}-${process.arch}`
  console.error(`the package ${wanted} is not installed: install optional dependencies, or set ROLECAST_BIN`)
  process.exit(1)
}

const child = spawn(binary, process.argv.slice(2), { stdio: 'inherit' })
// A terminal sends Ctrl-C to the command too, which decides what it means.
process.on('SIGINT', () => {})
for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal))
child.on('error', (error) => {
  console.error(`cannot start ${binary}: ${error.message}`)
  process.exit(1)
})
child.on('exit', (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)))
