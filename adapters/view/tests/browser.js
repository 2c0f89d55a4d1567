// Uses the pages in $PAGES as a reader would, and leaves screenshots beside them.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(() => browser.close());
const file = (name) => join(process.env.PAGES, name);
const selected = (page) => page.locator("[aria-selected=true] .name").innerText();
const detail = (page) => page.locator("#detail").innerText();

function check(title, name, use) {
  test(title, async () => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 790 } });
    const url = pathToFileURL(file(`${name}.html`)).href;
    const faults = [];
    page.on("console", (message) => faults.push(message.text()));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => request.url() === url || faults.push(request.url()));
    await page.goto(url);
    await use(page).finally(() => assert.deepEqual(faults, []));
    await page.screenshot({ path: file(`${name}-used.png`) });
    await page.close();
  });
}

check("it fits wide and narrow windows, in light and dark", "release", async (page) => {
  for (const width of [1280, 390]) {
    await page.setViewportSize({ width, height: 790 });
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: file(`${colorScheme}-${width}.png`), fullPage: true });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    }
  }
});

check("clicks select, fold and filter", "release", async (page) => {
  assert.match(await detail(page), /It now counts whole cents/);
  await page.locator(".row.frame", { hasText: "coder" }).locator(".icon").click();
  assert.equal(await page.locator(".row[data-status=refused]").count(), 0);
  await page.getByRole("button", { name: "Refused", exact: true }).click();
  assert.deepEqual(await page.locator(".row .name").allInnerTexts(), ["planner", "coder", "bash"]);
  await page.getByRole("button", { name: "All", exact: true }).click();
  await page.locator(".row", { hasText: "web_fetch" }).click();
  assert.match(await detail(page), /example\.com.*smallest unit/s);
});

check("keys move, search and find refusals", "release", async (page) => {
  for (const key of ["ArrowDown", "ArrowDown", "ArrowLeft", "ArrowDown"]) await page.keyboard.press(key);
  assert.equal(await selected(page), "coder");
  await page.keyboard.type("/PUB FN total(\n");
  assert.equal(await page.locator("#detail mark").innerText(), "pub fn total(");
  await page.keyboard.press("r");
  assert.match(await detail(page), /git push.*blocked by permission policy/s);
});

check("markup stays text in every row", "markup", async (page) => {
  for (const row of await page.locator(".row").all()) {
    await row.click();
    assert.match(await detail(page), /<b id=planted>bold<\/b>/);
    assert.equal(await page.locator("#planted").count(), 0);
  }
  assert.equal(await page.locator(".row").count(), 5);
});

check("the root shows what the run changed", "markup", async (page) => {
  assert.equal((await page.locator('[data-change="-"]').innerText()).trim(), "-old");
  assert.match(await page.locator('[data-change="+"]').first().innerText(), /^\+/);
  assert.equal(await page.locator("#planted").count(), 0);
});

check("a waiting run leads to its call", "waiting", async (page) => {
  await page.getByRole("button", { name: "Show the call" }).click();
  assert.match(await detail(page), /deploy.*Needs approval.*staging/s);
});

for (const [name, part, text] of [
  ["resumed", "#axis", /paused/],
  ["interrupted", "#ending", /interrupted/],
  ["failed", "#ending", /no reply left/],
]) {
  check(`a run that was ${name} says so`, name, async (page) => assert.match(await page.innerText(part), text));
}

check("5,000 calls make few elements, and all can be reached", "large", async (page) => {
  assert.match(await page.innerText("#totals"), /5,050/);
  await page.keyboard.press("End");
  assert.equal(await selected(page), "model");
  assert.ok((await page.locator("*").count()) < 2000);
  await page.fill("#search", "part 37/99.rs");
  assert.deepEqual(await page.locator(".row .name").allInnerTexts(), ["lead", "worker", "read"]);
  await page.locator(".row", { hasText: "worker" }).click();
  await page.keyboard.press("z");
  assert.match(await page.locator(".row.frame .bar").last().getAttribute("style"), /--length: 100%/);
  await page.fill("#search", "");
});
