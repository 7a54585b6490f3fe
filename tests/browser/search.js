// What a search matches, the counts that follow it, and one severity on every view.

import assert from "node:assert/strict";

import { click, incident, region, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);

await withPage({ origins: [url], expected: /status of 404/ }, async (page) => {
  await page.goto(url);
  await sees(page, "3 open incidents");
  const { findings } = await (await fetch(`${url}/api/v1/findings`)).json();
  const { id } = findings.find(({ job }) => job === "shop");

  for (const [words, jobs] of [
    ["api", ["api", "api-gateway"]],
    ["job:default/api", ["api"]],
    ["job:api rule:job_degraded", ["api"]],
    ["job:default/ap", []],
    ["constructor:x", []],
    [id.slice(2, 9), []],
    [id, ["shop"]],
  ]) {
    await page.getByRole("searchbox").fill(words);
    const found = await page.locator(".incident .place").allInnerTexts();
    assert.deepEqual(
      found.sort(),
      jobs.map((job) => `default/${job}`),
      words,
    );
    const counts = await page.locator(".tile-count").allInnerTexts();
    assert.equal(
      counts.map(Number).reduce((a, b) => a + b),
      jobs.length,
      words,
    );
  }

  await click(page, "link", "Jobs");
  await sees(page, "api-gateway");
  await page.getByRole("searchbox").fill("job:default/api");
  await page.getByText("api-gateway").waitFor({ state: "detached" });
  await sees(region(page, "Timelines"), "default/api");

  // A warning leads an incident that has a critical finding.
  await page.evaluate(async () => {
    const { state } = await import("./page/state.js");
    state.findings.set = () => {};
    const of = (job) => [...state.findings.values()].find((it) => it.job === job);
    [of("api").severity, of("shop").folded_into] = ["warning", of("api").id];
    state.revision += 1;
  });
  await region(page, "Timelines").locator(".badge.critical").waitFor();
  await click(page, "link", "default/api");
  await sees(region(page, "Findings"), "Critical");
  await click(region(page, "Findings"), "link", "Job degraded");
  await sees(page.locator(".details"), "Critical");
  await click(page, "link", "Incidents");
  await sees(incident(page, "1 more finding"), "Critical");
});
