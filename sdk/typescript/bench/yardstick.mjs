// A benchmark driver: `yardstick.mjs WORKLOAD BASE_URL < plan.json` does a plan's runs and prints their answers.
// Permission and schema checks are on. The step limit is raised, and the journal is off.
import { json } from 'node:stream/consumers'
import { Session, tool } from 'rolecast'

const plan = await json(process.stdin)
const names = plan.tools.map(({ name }) => name)
const skill = ({ name, description }) => ({ name, description, systemPrompt: plan.system, tools: names })
const workers = plan.delegate ? [skill(plan.delegate)] : []
const agent = {
  ...skill({ name: 'agent', description: 'Gathers records.' }),
  delegates: workers.map(({ name }) => name),
}

const session = await Session.open({
  model: `openai:${plan.model}`,
  baseUrl: process.argv[3],
  maxSteps: plan.max_steps,
  noJournal: true,
  skills: [agent, ...workers],
  tools: plan.tools.map((spec) => tool({ ...spec, execute: ({ key }) => `${key}\n${plan.payload}` })),
})

async function answer() {
  let text = ''
  for await (const event of session.stream(plan.prompt, { skills: ['agent'], events: ['text'] })) {
    if (event.type === 'text' && event.frame === '0') text += event.text
  }
  return text
}

const answers = []
for (let run = 0; run < plan.runs; run++) answers.push(plan.concurrent ? answer() : await answer())
console.log((await Promise.all(answers)).join('\n'))
// Closing reaps the child, so that its CPU time counts.
await session.close()
