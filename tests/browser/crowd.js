// 5,000 findings, and changes that arrive while someone reads.

import assert from "node:assert/strict";

import { click, cue, incident, screenshot, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);
const MOST_ELEMENTS = 1500;

await withPage({ origins: [url] }, async (page) => {
  await page.goto(url);
  await sees(page, "All quiet");
  cue("break everything");
  await sees(page, "5,000 open incidents");
  cue("all are shown");
  await screenshot(page, "crowd", false);
  for (const part of [pages, readersPlace, search, oneHugeIncident, anyReordering])
    await part(page);
});

async function pages(page) {
  const elements = await page.locator("*").count();
  assert(elements < MOST_ELEMENTS, `${elements} elements`);
  await click(page, "link", "Next");
  await sees(page, "51–100 of 5,000");
  await page.goBack();
  await sees(page, /^1–50 of 5,000/);
}

async function readersPlace(page) {
  const row = incident(page, await page.locator(".incident .place").nth(30).innerText());
  await row.getByRole("button").click();
  await row.locator(".copy").first().focus();
  await row.locator(".steps code").evaluateAll(([code]) => getSelection().selectAllChildren(code));
  const place = () =>
    row.evaluate((row) => ({
      hasFocus: row.contains(document.activeElement),
      selected: `${getSelection()}`,
      top: Math.round(row.getBoundingClientRect().top),
    }));
  const before = await place();
  assert(before.hasFocus && before.selected.startsWith("nomad "));

  cue("add worse ones");
  await sees(page, "5,060 open incidents");
  assert.match(await page.locator(".incident").nth(49).innerText(), /earlier-/);
  const after = await place();
  assert(Math.abs(after.top - before.top) <= 1, `it moved from ${before.top} to ${after.top}`);
  assert.deepEqual({ ...after, top: before.top }, before);
}

async function search(page) {
  await page.keyboard.type("/degraded JOB-424");
  assert.equal(await page.locator(".incident").count(), 10);
  cue("mend job-4242");
  await incident(page, "job-4242").waitFor({ state: "detached" });
  await page.keyboard.type("2");
  await sees(page, "No incident matches");

  await page.goto(`${url}/#/?q=job-0007`);
  await page.reload();
  await sees(page, "default/job-0007");
  assert.equal(await page.locator(".incident").count(), 1);
}

/** Folds all that is open under one lead, as a lost rack would. */
async function oneHugeIncident(page) {
  await page.evaluate(async () => {
    const { state, redraw } = await import("./page/state.js");
    // The stream would unfold them again.
    state.findings.set = () => {};
    const [lead, ...others] = state.findings.values();
    lead.severity = "warning";
    for (const other of others) other.folded_into = lead.id;
    state.revision += 1;
    location.hash = "#/";
    redraw();
  });
  await sees(page, "1 open incident");
  await sees(incident(page, "5,058 more findings"), "Critical");
  await click(page, "button", "Job degraded");
  await click(page, "link", "All 5,058");
  await sees(page, "1–50 of 5,058");
  assert((await page.locator("*").count()) < MOST_ELEMENTS);

  // What outlasts its lead is still one incident.
  await page.evaluate(async () => {
    const { state, redraw } = await import("./page/state.js");
    state.findings.delete(state.findings.keys().next().value);
    state.revision += 1;
    location.hash = "#/";
    redraw();
  });
  await sees(incident(page, "5,057 more findings"), "Critical");
}

async function anyReordering(page) {
  const failure = await page.evaluate(async () => {
    const { h, patch } = await import("./page/dom.js");
    const list = document.body.appendChild(document.createElement("div"));
    let seed = 1;
    const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
    for (let round = 0; round < 300; round++) {
      const focused = list.children[Math.floor(random() * list.children.length)];
      focused?.focus();
      const keys = [..."abcdefgh"].filter(() => random() < 0.8).sort(() => random() - 0.5);
      const buttons = keys.map((key) => h("button", { key }, key));
      patch(list, buttons);
      if (list.textContent !== keys.join("")) return `round ${round}: wrong order`;
      const isFocusLost = keys.includes(focused?.textContent) && document.activeElement !== focused;
      if (isFocusLost) return `round ${round}: focus lost`;
    }
    return null;
  });
  assert.equal(failure, null);
}
