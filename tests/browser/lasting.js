// A task panics on a real cluster and its job is purged. The history still tells of both.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { click, cue, incident, inspect, region, screenshot, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);
const PANIC = "panicked at <b>main.rs</b>";

await withPage({ origins: [url], expected: /status of 404/ }, async (page) => {
  await page.goto(url);
  const row = incident(page, "default/shop").first();
  await row.getByRole("button").click();
  await sees(row.locator(".attachment code"), PANIC);
  await click(row, "link", "Permalink");
  assert.match(page.url(), /#\/incident\?occurrence=\w+$/);
  await sees(page, "Next steps");
  await screenshot(page, "incident-open");

  cue("purge");
  await sees(region(page, "Course"), "Stopped or replaced");
  await page.reload();
  await sees(page.locator(".attachment code"), PANIC);
  await click(region(page, "About"), "link", "default/shop");
  await sees(page, "Purged from Nomad");
  await sees(region(page, "Activity"), "1 crash not retried");
  await sees(region(page, "Past incidents"), "Stopped or replaced");
  await screenshot(page, "job-purged");

  await click(region(page, "Timeline").locator("li", { hasText: "Failure" }), "link", "client-0");
  await sees(page.locator(".heading"), "Ready");
  await sees(region(page, "Timeline"), "default/shop");
  await inspect(page, "node");

  await page.goto(`${url}/#/job?job=report`);
  await sees(region(page, "Recent runs"), "2 succeeded");
  await screenshot(page, "job-runs");

  await click(page, "link", "History");
  await sees(incident(page, "default/shop"), "Stopped or replaced");
  await click(page, "link", "Report");
  await sees(region(page, "Flakiest jobs"), "default/shop");
  await screenshot(page, "report-real");
  const [file] = await Promise.all([page.waitForEvent("download"), click(page, "button", "CSV")]);
  assert.match(await readFile(await file.path(), "utf8"), /"default","shop"/);
});
