// Joins a run to the application's current span, without depending on OpenTelemetry.

/** Where every 1.x copy of `@opentelemetry/api` in a process keeps its state, so that the copies work together. */
const API = Symbol.for('opentelemetry.js.api.1')
const SPAN = Symbol.for('OpenTelemetry Context Key SPAN')

interface Api {
  context?: { active(): { getValue(key: symbol): Span | undefined } }
}

interface Span {
  spanContext(): { traceId: string; spanId: string; traceFlags: number }
}

export function traceparent(): string | undefined {
  const api: Api | undefined = Reflect.get(globalThis, API)
  const span = api?.context?.active().getValue(SPAN)?.spanContext()
  if (!span || /^0*$/.test(span.spanId)) return undefined
  return `00-${span.traceId}-${span.spanId}-0${span.traceFlags & 1}`
}
