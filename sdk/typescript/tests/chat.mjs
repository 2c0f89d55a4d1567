// What `useChat` is without React: the AI SDK's own chat, with its state in plain fields.
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai'

export function newChat(transport) {
  const state = {
    status: 'ready',
    messages: [],
    pushMessage: (message) => state.messages.push(message),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => state.messages.splice(index, 1, structuredClone(message)),
    snapshot: structuredClone,
  }
  return new AbstractChat({ state, transport: new DefaultChatTransport(transport) })
}

/** Answers the calls that ask, and sends the answers as `sendAutomaticallyWhen` would. */
export async function approve(chat, approved, reason) {
  for (const { state, approval } of chat.lastMessage.parts) {
    if (state === 'approval-requested') await chat.addToolApprovalResponse({ id: approval.id, approved, reason })
  }
  if (!lastAssistantMessageIsCompleteWithApprovalResponses(chat)) throw new Error('useChat would not send the answers')
  await chat.sendMessage()
}

/** The last message, as a line for each part. */
export function shown(chat) {
  const parts = chat.lastMessage.parts.filter(({ type }) => type !== 'step-start')
  return parts.map(({ type, text, state }) => text ?? `${type} ${state}`)
}

export function textFile(filename, text) {
  return { type: 'file', filename, mediaType: 'text/plain', url: `data:text/plain;base64,${btoa(text)}` }
}
