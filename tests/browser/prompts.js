// What is done while the page asks for the token.

import assert from "node:assert/strict";

import { button, click, cue, hasFocus, inspect, region, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);

await withPage({ origins: [url], expected: /status of (40[134]|503)/ }, async (page) => {
  const [prompt, killSwitch] = [region(page, "API token"), region(page, "Kill switch")];
  const field = page.getByLabel("Token", { exact: true });
  const give = async (text) => {
    await field.fill(text);
    await field.press("Enter");
  };
  const api = async (path, token, method) => {
    const headers = { Authorization: `Bearer ${token}` };
    return (await fetch(`${url}/api/v1/${path}`, { method, headers })).json();
  };

  await page.goto(`${url}/#/remediation`);
  await give("read");

  // A prompt ends with its cause: here somebody else has halted.
  await button(page, "Halt remediation").click();
  await sees(prompt, "The token is needed to halt remediation");
  await api("remediation/halt", "write", "POST");
  await sees(killSwitch, "Mode once resumed");
  assert.equal(await prompt.count(), 0);
  await api("remediation/halt", "write", "DELETE");

  // Nor does it follow the reader to another view, to make a change that is out of sight.
  await button(page, "Halt remediation").click();
  await hasFocus(field);
  await click(page, "link", "Silences");
  await sees(page, "Nothing is silenced");
  assert.equal(await prompt.count(), 0);

  // The form is saved as it stands when the token is given, and focus goes back to it.
  await page.getByLabel("Job", { exact: true }).fill("shpo");
  await page.getByLabel("Why").fill("first thought");
  await button(page, "Add silence").press("Enter");
  await hasFocus(field);
  await button(prompt, "Cancel").press("Enter");
  await hasFocus(button(page, "Add silence"));
  await page.keyboard.press("Enter");
  await hasFocus(field);
  await page.getByLabel("Job", { exact: true }).fill("shop");
  await page.getByLabel("Why").fill("second thought");
  await give("write");
  await sees(region(page, "In force"), "second thought");
  await hasFocus(button(page, "Add silence"));
  const { silences } = await api("silences", "write");
  assert.deepEqual(
    silences.map((it) => [it.matchers.job, it.comment]),
    [["shop", "second thought"]],
  );

  // A halt made while the stream waits for a token is carried out, and the page goes on.
  await click(page, "link", "Remediation");
  await killSwitch.getByLabel("Why").pressSequentially("upgr");
  cue("rotate");
  await sees(prompt, "This watchdog needs the API token");
  await sees(page.getByRole("alert"), "What you see is out of date");
  await sees(killSwitch, "Not halted when last seen");
  await page.keyboard.type("ading\n");
  await sees(prompt, "The token is needed to halt remediation");
  await hasFocus(field);
  await inspect(page, "prompt");
  await give("read-2");
  await sees(page.getByRole("status"), "Live");
  await sees(prompt, "That token only reads");
  await give("write-2");
  await sees(page, "It is halted");
  assert.equal((await api("remediation", "read-2")).halt.comment, "upgrading");
  await api("remediation/halt", "write-2", "DELETE");
  await sees(killSwitch, "Not halted");

  // The stream is let in and a view is not, as between copies whose tokens differ.
  let wanted;
  await page.route(/api\/v1\/(?!events)/, (route) =>
    route.request().headers().authorization === `Bearer ${wanted}`
      ? route.continue()
      : route.fulfill({ status: 401, json: { error: "this needs the API token as …" } }),
  );
  const views = [
    ["history", "No incident is on record"],
    ["jobs", "No job is known"],
    ["job?job=none", "knows no such job"],
    ["node?node=none", "knows no such node"],
    ["incident?occurrence=none", "No incident with this ID"],
    ["report", "Save as CSV"],
  ];
  for (const [position, [view, text]] of views.entries()) {
    wanted = position % 2 ? "write-2" : "read-2";
    await page.goto(`${url}/#/${view}`);
    await sees(prompt, "This watchdog needs the API token");
    await give(wanted);
    await sees(page, text);
    assert.equal(await page.locator(".token, .complaint").count(), 0, view);
  }
  wanted = "read-2";
  await button(page, "Save as CSV").click();
  await sees(prompt, "The token is needed to save the report");
  await Promise.all([page.waitForEvent("download"), give(wanted)]);
});
