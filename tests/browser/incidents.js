// Every view, on a real cluster, without ever reloading.

import assert from "node:assert/strict";

import {
  DESKTOP,
  click,
  cue,
  incident,
  inspect,
  region,
  screenshot,
  sees,
  withPage,
} from "./support.js";

const [url, nomad, markup] = process.argv.slice(2);

await withPage({ origins: [url], expected: /status of 422/ }, async (page) => {
  await page.goto(url);
  await sees(page, "All quiet");
  await inspect(page, "quiet");
  await incidents(page);
  await markupStaysText(page);
  for (const view of [rollouts, timeline, silences, remediation, health]) {
    cue(view.name);
    await view(page);
  }
});

async function incidents(page) {
  cue("cause trouble");
  await sees(page, "Unexpected restart: crash");
  await sees(page, "Job degraded: below count");
  const wedged = incident(page, "Deployment stalled: canary wedged");
  await sees(wedged, "Remediation: dry run");
  await sees(page, "3 open incidents");
  assert.match(await page.locator(".incident").first().innerText(), /canary wedged.*Critical/s);
  assert.equal(await page.title(), "3 incidents · nomad · nomad-watchdog");
  await page.setViewportSize({ ...DESKTOP, height: 690 });
  await screenshot(page, "readme", false);

  await wedged.getByRole("button").press("Enter");
  await sees(wedged, "Evidence");

  const link = await wedged.getByRole("link", { name: "Open in Nomad" }).getAttribute("href");
  assert(link.startsWith(`${nomad}/ui/`), link);
  const steps = await wedged.locator(".steps code").allInnerTexts();
  assert.match(steps[0], /^nomad /);
  for (const [position, step] of steps.slice(0, 2).entries()) {
    await wedged.locator(".copy").nth(position).click();
    await sees(wedged.locator(".copy").nth(position), "Copied");
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), step);
    // The second is copied as on plain HTTP beyond loopback.
    await page.evaluate(() => (navigator.clipboard.writeText = undefined));
  }
  await inspect(page, "incidents");

  await click(wedged, "link", "Permalink");
  await sees(region(page, "Notifications"), "oncall");
  await inspect(page, "finding");
  await page.goBack();
  await click(page, "button", "Warning");
  assert.equal(await page.locator(".incident").count(), 2);
  await click(page, "button", "Warning");
}

async function markupStaysText(page) {
  cue("add markup and a dead receiver");
  const expectNoMarkup = async () =>
    assert.equal(await page.locator("main :is(img, b, script)").count(), 0);
  const hostile = incident(page, markup);
  await sees(hostile, "<script>alert(2)</script>");
  await click(hostile, "button", "Job degraded");
  await expectNoMarkup();
  await click(hostile, "link", markup);
  await sees(region(page, "Timeline"), "Version");
  assert.equal(await page.locator("h1").innerText(), `default/${markup}`);
  await expectNoMarkup();

  await page.goBack();
  await sees(hostile, "Next steps");
  cue("mend markup");
  await sees(hostile, "Resolved");
  await click(hostile, "button", "Job degraded");
  await hostile.waitFor({ state: "detached" });

  const links = await page.evaluate(async () => {
    const { nomadLink } = await import("./page/parts.js");
    return ["javascript:alert(3)", "unix:///api.sock/ui", "//elsewhere", ""].filter(nomadLink);
  });
  assert.deepEqual(links, []);
}

async function rollouts(page) {
  await click(page, "link", "Rollouts");
  const rollout = (job) => page.locator(".rollout", { hasText: `default/${job}` });
  await sees(rollout("shop"), "Stalled: canary wedged");
  await sees(rollout("shop"), /Deadline passed \d+. ago/);
  await sees(rollout("search"), "canaries 1 of 1");
  const bar = rollout("search").getByRole("progressbar");
  assert.equal(await bar.getAttribute("aria-valuetext"), "1 of 2 healthy");
  const [whole, filled] = [await bar.boundingBox(), await bar.locator(".healthy").boundingBox()];
  assert(Math.abs(filled.width / whole.width - 0.5) < 0.01);
  await inspect(page, "rollouts");
}

async function timeline(page) {
  await click(page, "link", "Jobs");
  await sees(region(page, "Timelines"), "reports");
  await inspect(page, "jobs");
  await page.keyboard.type("/bill");
  await page.getByText("reports").waitFor({ state: "detached" });
  await click(page, "link", "billing");
  await sees(region(page, "Restarts by cause"), "Crash");
  await sees(region(page, "Timeline"), "Restart");
  const kinds = await page.locator(".timeline .strong").allInnerTexts();
  const story = kinds.filter((kind) => ["Version", "Scale", "Restart"].includes(kind));
  assert.deepEqual(story, ["Restart", "Scale", "Version"]);
  await sees(region(page, "Findings"), "oncall");
  await inspect(page, "job");
}

async function silences(page) {
  await click(page, "link", "Silence…");
  await sees(page, "Nothing is silenced");
  assert.equal(await page.getByLabel("Job", { exact: true }).inputValue(), "billing");
  await page.getByLabel("Why").fill(`moving ${markup}`);
  await page.getByLabel("For how long").fill("a while");
  await click(page, "button", "Add silence");
  await sees(page.getByRole("alert"), /^Duration: /);
  await page.getByLabel("For how long").fill("3h");
  await click(page, "button", "Add silence");
  await sees(region(page, "In force"), `moving ${markup}`);
  await sees(page, /Ends in (2h 5.m|3h) · covers 1 finding/);
  await inspect(page, "silences");

  await click(page, "link", "Incidents");
  await sees(incident(page, "billing"), "Silenced");
  await click(page, "link", "Silences");
  await click(page, "button", "End now");
  await sees(page, "Nothing is silenced");
}

async function remediation(page) {
  await click(page, "link", "Remediation");
  await sees(region(page, "Trail"), "Replace canary");
  await inspect(page, "remediation");
  await page.getByLabel("Why").fill("upgrading");
  await click(page, "button", "Halt remediation");
  await sees(page, "It is halted");
  const { halt } = await (await fetch(`${url}/api/v1/remediation`)).json();
  assert.equal(halt.comment, "upgrading");
  await click(page, "button", "Resume remediation");
  await sees(page, "A dry run");
}

async function health(page) {
  await click(page, "link", "Health");
  await sees(region(page, "Feed from Nomad"), "Current");
  await sees(page.locator(".receiver", { hasText: "oncall" }), "Delivering");
  await sees(page.locator(".receiver", { hasText: "audit" }), "Failing");
  await inspect(page, "health");
}
