// An empty list must never read as all well when the page cannot know.

import assert from "node:assert/strict";

import { cue, incident, inspect, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);

await withPage({ origins: [url], expected: /net::ERR_|status of 404/ }, async (page) => {
  await page.clock.install();
  await page.goto(url);
  await sees(page, "All quiet");

  cue("blind");
  await sees(page.getByRole("alert"), "The watchdog cannot see Nomad");
  await sees(page, "An empty list does not mean all is well");
  assert.doesNotMatch(await page.locator("body").innerText(), /All quiet|No open incidents|Live/);
  assert.match(await page.title(), /^Blind/);
  await inspect(page, "blind");

  cue("see");
  await sees(page, "1 open incident");
  cue("cut");
  await sees(page.getByRole("alert"), "No connection to the watchdog");
  await sees(page, "1 incident when last seen");

  cue("reconnect");
  await sees(incident(page, "meanwhile"), "meanwhile\ufffdwww");
  await incident(page, "before").waitFor({ state: "detached" });
  await sees(page.getByRole("status"), "Live");
  await incident(page, "meanwhile").getByRole("button").click();
  await inspect(page, "long-name");

  const setHidden = (value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  await Promise.all([page.waitForEvent("requestfailed"), page.evaluate(setHidden, true)]);
  await Promise.all([page.waitForResponse(/events$/), page.evaluate(setHidden, false)]);
  await sees(page.getByRole("status"), "Live");

  // To the page, a jump of its clock is a stream that has gone silent without ending.
  await Promise.all([page.waitForResponse(/events$/), page.clock.fastForward(46_000)]);
  await sees(page.getByRole("status"), "Live");

  for (const [address, text] of [
    ["finding?id=0", "It may have resolved"],
    ["job?job=%E0%A4%A", "knows no such job"],
    ["constructor", "No such page"],
    ["?page=-3&show=nonsense", "No incident matches"],
  ]) {
    await page.goto(`${url}/#/${address}`);
    await sees(page, text);
  }
});
