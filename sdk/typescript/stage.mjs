// Lays out the npm packages `rolecast` and `rolecast-OS-CPU`, for this platform: `node stage.mjs BINARY FOLDER`.
import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/** The release workflow builds each of these. */
const PLATFORMS = ['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64']

const [binary, folder] = process.argv.slice(2)
const here = (path) => new URL(path, import.meta.url)
const { scripts, devDependencies, ...manifest } = JSON.parse(readFileSync(here('package.json'), 'utf8'))
const { version, license } = manifest
const platform = `${process.platform}-${process.arch}`
// npm takes a package from a workflow only if it names the workflow's repository.
const repository = process.env.GITHUB_REPOSITORY && `github:${process.env.GITHUB_REPOSITORY}`

function stage(fields, source, place) {
  const root = join(folder, fields.name)
  cpSync(source, join(root, place), { recursive: true })
  for (const file of ['LICENSE-APACHE', 'LICENSE-MIT']) cpSync(here(`../../${file}`), join(root, file))
  writeFileSync(join(root, 'package.json'), JSON.stringify({ ...fields, repository }, null, 2))
}

const names = [...new Set([...PLATFORMS, platform])].map((one) => `rolecast-${one}`)
const optionalDependencies = Object.fromEntries(names.map((name) => [name, version]))
stage({ ...manifest, bin: { rolecast: 'dist/cli.js' }, optionalDependencies }, here('dist'), 'dist')

const description = `The rolecast command for ${platform}`
const machine = {
  os: [process.platform],
  cpu: [process.arch],
  libc: process.platform === 'linux' ? ['glibc'] : undefined,
}
stage(
  { name: `rolecast-${platform}`, version, description, license, ...machine, preferUnplugged: true },
  binary,
  'bin/rolecast',
)
