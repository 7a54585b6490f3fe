// The read token, a silence typed as messages print it, and a token that is withdrawn.

import { click, cue, inspect, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);

await withPage({ origins: [url], expected: /status of 40[013]/ }, async (page) => {
  const give = async (text) => {
    await page.getByLabel("Token", { exact: true }).fill(text);
    await page.keyboard.press("Enter");
  };
  const silence = async (job, rule) => {
    await page.getByLabel("Job", { exact: true }).fill(job);
    await page.getByLabel("Rule", { exact: true }).fill(rule);
    await page.getByLabel("Why").fill("moving");
    await click(page, "button", "Add silence");
  };

  await page.goto(`${url}/#/silences`);
  await sees(page, "api.read_token or api.token");
  await give("read");
  await silence("default/shop", "Job degraded: none running");
  await sees(page, "That token only reads");
  await give("wrong");
  await sees(page, "The watchdog refused that token");
  await click(page, "button", "Cancel");
  await page.reload();
  await sees(page.getByRole("status"), "Live");

  await silence("default/shop", "Job degraded: none running");
  await give("write");
  await sees(page, "It matched 1 job and 1 open finding.");
  await sees(page, "covers 1 finding");
  await silence("shop", "job_degraded/crash");
  await sees(page, "that rule has no such reason");
  await silence("default/shpo", "");
  await sees(page, "No job of that name is known now");
  await inspect(page, "silence-added");

  cue("rotate");
  await sees(page, "This watchdog needs the API token");
  const refused = page.waitForResponse((answer) => answer.request().method() === "POST");
  await silence("shop", "");
  await refused;
  await give("write-2");
  await sees(page.getByRole("status"), "Live");
});
