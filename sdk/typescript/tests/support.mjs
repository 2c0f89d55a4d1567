// The AI SDK's chat talks to the Python example: `support.mjs URL TOKEN`. sdk/scenarios/support.py starts it.
import assert from 'node:assert/strict'
import { newChat, shown, textFile } from './chat.mjs'

const [api, token] = process.argv.slice(2)
const chat = newChat({ api, headers: { authorization: `Bearer ${token}` } })
const call = (name, input = {}) => ({ name, arguments: JSON.stringify(input) })

await chat.sendMessage({ text: JSON.stringify([call('handoff_billing'), 'Billing here.']) })
assert.deepEqual(shown(chat), ['tool-handoff_billing output-available', 'Billing here.'])

await chat.sendMessage({ text: '["$MESSAGES"]', files: [textFile('receipt.txt', 'Order 7')] })
assert.deepEqual(shown(chat), ['6'])

await chat.sendMessage({ text: JSON.stringify([call('refund', { order: 7, amount: 5 })]) })
assert.deepEqual([shown(chat), chat.lastMessage.metadata.status], [['tool-refund input-available'], 'waiting'])

// The customer cannot approve their own refund.
const part = chat.lastMessage.parts.at(-1)
Object.assign(part, { state: 'approval-responded', approval: { id: part.toolCallId, approved: true } })
await chat.sendMessage()
assert.match(chat.error.message, /forbidden/)
