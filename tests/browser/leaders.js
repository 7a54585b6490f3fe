// The leader changes under an open page.

import assert from "node:assert/strict";

import { click, cue, screenshot, sees, withPage } from "./support.js";

const [second, first] = process.argv.slice(2);

await withPage({ origins: [first, second], expected: /status of 503/ }, async (page) => {
  await page.goto(`${second}/#/health`);
  await sees(page.getByRole("status"), "Live");
  assert.equal(page.url(), `${first}/#/health`);

  cue("depose");
  await sees(page.getByRole("alert"), "Another watchdog leads now");
  await screenshot(page, "standby");
  await click(page, "button", "Go to the leader");
  await page.waitForURL(`${second}/#/health`);
  await sees(page.getByRole("status"), "Live");
});
