// A clerk delegates to a stock keeper, who calls a function of this program.
import { Session, tool } from 'rolecast'

const stock = tool({
  name: 'stock',
  description: 'Says how many of an item are in stock.',
  parameters: { type: 'object', properties: { item: { type: 'string' } }, required: ['item'] },
  execute: ({ item }) => `${item}: 42 in stock`,
})

const keeper = {
  name: 'keeper',
  description: 'Knows what is in stock.',
  systemPrompt: 'Look the item up with the stock tool, and report the count.',
  tools: ['stock'],
}
const clerk = {
  name: 'clerk',
  description: 'Answers customers.',
  systemPrompt: 'Ask the keeper about stock, then answer in one sentence.',
  tools: [],
  delegates: ['keeper'],
}

const session = await Session.open({ skills: [clerk, keeper], tools: [stock] })
try {
  console.log((await session.run('Do you have any lamps?', { skills: ['clerk'] })).content)
} finally {
  await session.close()
}
