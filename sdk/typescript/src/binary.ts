import { createRequire } from 'node:module'

/** The command: `ROLECAST_BIN`, then the one in this platform's package, then the one on `PATH`. */
export function findBinary(): string {
  return process.env.ROLECAST_BIN || packagedBinary() || 'rolecast'
}

/** Of the optional dependencies, npm installs only the one for this platform. */
export function packagedBinary(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`rolecast-${process.platform}-${process.arch}/bin/rolecast`)
  } catch {
    return undefined
  }
}
