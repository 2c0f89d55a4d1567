// The response that the Vercel AI SDK's `useChat` reads.
import { RunError } from './errors.js'

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache',
  'x-vercel-ai-ui-message-stream': 'v1',
  'x-accel-buffering': 'no',
}

/** `stop` cancels the run, for a browser that has gone. A run that cannot start throws before there is a response. */
export async function chatResponse(
  chunks: AsyncGenerator<unknown, void>,
  stop: () => void,
  report: (error: unknown) => void,
): Promise<Response> {
  const first = await chunks.next()
  const event = (data: string) => Buffer.from(`data: ${data}\n\n`)
  let isRead = true
  const body = new ReadableStream<Uint8Array>({
    start: (controller) => controller.enqueue(event(JSON.stringify(first.value))),
    async pull(controller) {
      const next = await chunks.next().catch((error) => {
        if (!(error instanceof RunError)) throw error
        // The browser has been told how the run ended, but not why.
        if (error.result.status === 'failed' || error.result.status === 'limit') report(error)
      })
      if (!isRead) return
      if (next && !next.done) return controller.enqueue(event(JSON.stringify(next.value)))
      controller.enqueue(event('[DONE]'))
      controller.close()
    },
    async cancel() {
      isRead = false
      stop()
      await chunks.return()
    },
  })
  return new Response(body, { headers: HEADERS })
}
