// Silences, acknowledgements and the kill switch, by pointer and by keyboard.

import assert from "node:assert/strict";

import { DESKTOP, PHONE, button, click, cue, hasFocus, incident } from "./support.js";
import { inspect, region, sees, tabTo, withPage } from "./support.js";

const [url] = process.argv.slice(2);
const NAME = `Sam <b>${"Long".repeat(12)}`;

async function api(path, method, body) {
  const headers = { "Content-Type": "application/json" };
  const request = { method, headers, body: JSON.stringify(body) };
  const answer = await fetch(`${url}/api/v1/${path}`, request);
  assert(answer.ok, `${method} ${path}: ${answer.status}`);
  return answer.json();
}

const silence = (comment) =>
  api("silences", "POST", { matchers: { job: "shop" }, duration: "1h", comment });
const silences = async () => (await api("silences")).silences.filter((it) => !it.maintenance);
const row = (page, text) => page.locator(".silence", { hasText: text });

const options = { origins: [url], expected: /status of 4(00|04|22)/, timezoneId: "Asia/Tokyo" };
await withPage(options, async (page) => {
  // The page gets no events while `held` is pending.
  await page.addInitScript(() => {
    const { read } = ReadableStreamDefaultReader.prototype;
    ReadableStreamDefaultReader.prototype.read = async function () {
      const chunk = await read.call(this);
      await window.held;
      return chunk;
    };
  });
  await page.goto(url);
  await sees(page, "2 open incidents");
  for (const part of [acknowledging, ending, killSwitch]) await part(page);
  cue("halfway");
  for (const part of [mistakes, later, onOneIncident]) await part(page);
});

/** What `act` waits for must come from the answer to its change, and not from the stream. */
async function atOnce(page, act) {
  await page.evaluate(() => void (window.held = new Promise((go) => (window.release = go))));
  await act();
  await page.evaluate(() => window.release());
}

async function acknowledging(page) {
  const shop = incident(page, "default/shop");
  const acknowledged = async () => {
    const finding = (await api("findings")).findings.find(({ job }) => job === "shop");
    return [finding.acknowledged_by, finding.acknowledged_comment];
  };
  await tabTo(shop.getByRole("button"));
  await page.keyboard.press("Enter");
  await tabTo(button(shop, "Acknowledge…"));
  await page.keyboard.press("Enter");
  await hasFocus(shop.getByLabel("Your name"));
  await page.keyboard.type(NAME);
  await page.keyboard.press("Tab");
  await page.keyboard.type("rolling <i>back");
  await inspect(page, "acknowledging");
  await atOnce(page, async () => {
    await page.keyboard.press("Enter");
    await sees(shop.locator(".marks"), `Acknowledged by ${NAME}`);
    await hasFocus(shop.locator("p", { hasText: "rolling <i>back" }));
  });
  await page.keyboard.press("Enter");
  await inspect(page, "acknowledged");
  assert.deepEqual(await acknowledged(), [NAME, "rolling <i>back"]);
  assert.equal(await incident(page, "Acknowledged by").count(), 1);

  await page.reload();
  await click(page, "link", "History");
  await sees(incident(page, "default/shop"), `Acknowledged by ${NAME}`);
  await click(incident(page, "default/shop"), "link", "Job degraded");
  await sees(page.locator(".acknowledgement"), "rolling <i>back");
  await atOnce(page, async () => {
    await button(page, "Take back").press("Enter");
    await hasFocus(button(page, "Acknowledge…"));
  });
  assert.deepEqual(await acknowledged(), [null, null]);

  await page.keyboard.press("Enter");
  await hasFocus(page.getByLabel("Why"));
  assert.equal(await page.getByLabel("Your name").inputValue(), NAME);
  await page.getByLabel("Your name").fill("Sam");
  await button(page, "Acknowledge").click();
  await sees(page.locator(".acknowledgement"), "Acknowledged by Sam");
  assert.deepEqual(await acknowledged(), ["Sam", null]);
}

async function ending(page) {
  const [first] = [await silence("first"), await silence("second"), await silence("third")];
  await click(page, "link", "Silences");
  for (const name of ["first", "second", "third"]) await sees(row(page, name), "covers 1 finding");

  const places = () =>
    page.locator(".silence").evaluateAll((rows) => rows.map((it) => it.offsetTop));
  const [before, { x, y }] = [
    await places(),
    await button(row(page, "third"), "End now").boundingBox(),
  ];
  await atOnce(page, async () => {
    await page.mouse.dblclick(x + 20, y + 10);
    await hasFocus(button(row(page, "third"), "Ended"));
  });
  await page.mouse.click(x + 20, y + 10);
  await page.keyboard.press("Enter");
  assert.deepEqual(await places(), before);
  await inspect(page, "silence-ended");
  assert.deepEqual(
    (await silences()).map((it) => it.comment),
    ["first", "second"],
  );

  // Somebody else was a moment sooner.
  await atOnce(page, async () => {
    await api(`silences/${first.id}`, "DELETE");
    await button(row(page, "first"), "End now").click();
    await hasFocus(button(row(page, "first"), "Ended"));
  });
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Space");
  await hasFocus(button(row(page, "second"), "Ended"));
  await sees(page, "Nothing is silenced");
  assert.equal(await page.locator(".complaint").count(), 0);
}

async function killSwitch(page) {
  await click(page, "link", "Remediation");
  const [lever, trail] = [region(page, "Kill switch"), region(page, "Trail")];
  await tabTo(lever.getByLabel("Why"));
  await atOnce(page, async () => {
    await page.keyboard.type("upgrading\n");
    await sees(page, "It is halted");
    await hasFocus(button(lever, "Resume remediation"));
    await sees(trail.locator("li").first(), "upgrading");
    await sees(trail.locator("li").first(), "Sam");
    await page.keyboard.press("Enter");
    await hasFocus(button(lever, "Halt remediation"));
  });
  await sees(trail.locator("li").first(), "resumed by Sam");
  await sees(trail.locator("li").last(), "Halted");
  await inspect(page, "halts");

  await page.setViewportSize(PHONE);
  const { y, height } = await button(lever, "Halt remediation").boundingBox();
  assert(y + height < Math.min(PHONE.height, (await trail.boundingBox()).y));
  await page.setViewportSize(DESKTOP);
}

async function mistakes(page) {
  await click(page, "link", "Silences");
  await sees(page, "Nothing is silenced");
  assert.equal(await region(page, "In force").locator(".silence").count(), 0);
  const complaint = page.locator(".complaint");
  const add = async (duration) => {
    await page.getByLabel("Job", { exact: true }).fill("shop");
    await page.getByLabel("Why").fill("for ever");
    await page.getByLabel("For how long").fill(duration);
    await button(page, "Add silence").click();
  };
  for (const duration of ["999999d", "99999999999999999999d"]) {
    await add(duration);
    await sees(complaint, "too long; the longest is 3650d");
    await page.getByLabel("For how long").press("1");
    assert.equal(await complaint.count(), 0);
  }
  await add("soon");
  await complaint.waitFor();
  await click(page, "link", "Health");
  await sees(page, "Feed from Nomad");
  await page.goBack();
  await sees(page, "Nothing is silenced");
  assert.equal(await complaint.count(), 0);
  assert.deepEqual(await silences(), []);
}

async function later(page) {
  const toCome = region(page, "To come");
  const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
  await page.getByLabel("Job", { exact: true }).fill("shop");
  await page.getByLabel("Why").fill("moving house");
  await page.getByLabel("Starts").fill(`${day}T21:30`);
  await atOnce(page, async () => {
    await button(page, "Add silence").click();
    await sees(row(toCome, "moving house"), /Starts in .*21:30.*ends on .*23:30.*by Sam/);
    await hasFocus(button(page, "Add silence"));
  });
  const [{ starts_at }] = await silences();
  assert.equal(Date.parse(starts_at), Date.parse(`${day}T12:30Z`));
  await sees(region(page, "In force"), "Nothing is silenced");
  await sees(row(toCome, "namespace=data"), "Maintenance");
  await sees(row(toCome, "namespace=data"), /Starts in .*29 Feb/);
  await inspect(page, "silences-to-come");
  await button(row(toCome, "moving house"), "Call off").click();
  await sees(row(toCome, "moving house"), "It will not start");
  assert.deepEqual(await silences(), []);
}

async function onOneIncident(page) {
  const add = async (comment) => {
    await click(page, "link", "Silence…");
    await sees(region(page, "New silence"), "Job degraded: none running");
    await hasFocus(page.getByLabel("Why"));
    await page.keyboard.type(comment);
  };
  await click(page, "link", "Incidents");
  await click(incident(page, "default/billing"), "button", "Job degraded");
  await button(page, "Acknowledge…").click();
  await page.keyboard.type("looking into it\n");
  await sees(page.locator(".taken"), "looking into it");
  await add("for a while");
  await page.keyboard.press("Enter");
  await sees(row(page, "for a while"), /Ends in (1h 59m|2h) · covers 1 finding · by Sam/);
  await sees(row(page, "for a while"), "default/billing");
  assert.doesNotMatch(await row(page, "for a while").innerText(), /id=/);
  await click(row(page, "for a while"), "link", "Job degraded: none running");
  await page.waitForURL(/#\/incident\?occurrence=\w+$/);

  await add("until it is mended");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await inspect(page, "silence-on-incident");
  await button(page, "Add silence").press("Enter");
  await sees(row(page, "until it is mended"), "Ends with the incident · covers 1 finding");
  await hasFocus(button(page, "Add silence"));

  await page.goBack();
  await sees(page, "Next steps");
  await sees(row(page, "for a while"), /Ends in .* by Sam/);
  await inspect(page, "incident-silenced");
  await button(row(page, "for a while"), "End now").click();
  await hasFocus(button(row(page, "for a while"), "Ended"));
  assert.deepEqual(
    (await silences()).map((it) => it.comment),
    ["until it is mended"],
  );

  await click(page, "link", "Silences");
  await sees(region(page, "In force"), "until it is mended");
  cue("mend billing");
  await sees(row(page, "until it is mended"), "No longer in force");
  await click(row(page, "until it is mended"), "link", "billing.web: none of 2");
  await sees(region(page, "Course"), "Resolved");
  await sees(page, /Acknowledged by Sam.*looking into it/);
}
