// The views of the history, with more of it than a test has time to cause, and then with none.

import assert from "node:assert/strict";

import * as madeUp from "./made-up.js";
import { click, incident, inspect, region, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);
const read = async (path) => (await fetch(`${url}/api/v1/${path}`)).json();
const [status, { findings }, job] = await Promise.all(
  ["status", "findings", "job?job=shop"].map(read),
);
const past = madeUp.incidents(findings[0]);
const merged = { ...past[2], id: "merged", resolution: null, merged_into: "past0" };
let isAway = false;

function answer({ pathname, searchParams }) {
  const [route, id] = pathname.split("/").slice(3);
  const query = Object.fromEntries(searchParams);
  if (route === "job") return { ...job, runs: { outcomes: {}, last_duration_seconds: 61 } };
  if (isAway) return { status: 503, error: "the database did not answer" };
  if (query.since === "soon") return { status: 400, error: "since: that is not a time" };
  if (id) return [...past, merged].find((it) => it.id === id) ?? { status: 404, error: "none" };
  if (route === "timeline") return { entries: madeUp.events, next: null };
  if (route === "runs") return { runs: madeUp.runs, next: null };
  if (route === "report") return madeUp.report(status.cluster);
  const found = past.filter(
    ({ finding, severity }) =>
      (query.job ?? finding.job) === finding.job && (query.severity ?? severity) === severity,
  );
  const [start, size] = [Number(query.cursor ?? 0), Number(query.limit)];
  const next = start + size < found.length ? `${start + size}` : null;
  return { incidents: found.slice(start, start + size), next };
}

const options = { origins: [url], expected: /status of (40[04]|503)/, timezoneId: "Europe/Berlin" };
await withPage(options, async (page) => {
  await page.route(/api\/v1\/(incidents|timeline|runs|report|job\?)/, (route) => {
    const { status = 200, ...json } = answer(new URL(route.request().url()));
    return route.fulfill({ status, json });
  });
  await page.goto(`${url}/#/history`);
  await sees(page.getByRole("status"), "Live");
  await page.evaluate(async (now) => {
    const { state } = await import("./page/state.js");
    const lead = now - Date.now();
    Object.defineProperty(state, "clockLead", { get: () => lead, set() {} });
  }, madeUp.NOW);
  for (const part of [list, ended, jobPage, report, away]) await part(page);
});

async function list(page) {
  await sees(incident(page, "default/shop"), "8 Mar 2030, 14:20 CET");
  await sees(incident(page, "default/shop"), "lasted 35m");
  assert.equal(await incident(page, "Cluster far-away").locator("span.place").count(), 1);

  const link = incident(page, "job-41").getByRole("heading").getByRole("link");
  await link.scrollIntoViewIfNeeded();
  const top = await page.evaluate(() => scrollY);
  assert(top > 1000);
  await link.click();
  await sees(region(page, "Course"), "Stopped or replaced");
  assert.equal(await page.evaluate(() => scrollY), 0);
  await page.goBack();
  await page.waitForFunction((top) => scrollY === top, top);

  await click(page, "link", "Older");
  await sees(page, "job-59");
  assert.equal(await page.locator(".incident").count(), 10);
  await page.getByLabel("Since").fill("soon");
  await click(page, "button", "Filter");
  await sees(page.getByRole("alert"), "that is not a time");
  await page.getByLabel("Since").fill("");
  await page.getByLabel("Job").fill("shop");
  await page.getByLabel("Severity").selectOption("critical");
  await click(page, "button", "Filter");
  await sees(page, "default/shop");
  assert.equal(page.url(), `${url}/#/history?job=shop&severity=critical`);
  assert.equal(await page.locator(".incident").count(), 5);
  await inspect(page, "history");
}

async function ended(page) {
  for (const id of ["none", "..", ""]) {
    await page.goto(`${url}/#/incident?occurrence=${id}`);
    await sees(page, "No incident with this ID is on record");
  }
  await page.goto(`${url}/#/incident?occurrence=merged`);
  await click(region(page, "Course"), "link", "Go to it");
  await sees(region(page, "Course"), "Resolved");
  await sees(region(page, "Course"), "8 Mar 2030, 14:55 CET");
  await sees(region(page, "With the same cause"), "Job degraded");
  await sees(region(page, "Around that time"), "was not retried");
  assert.equal(await page.locator(".attachment code").textContent(), madeUp.PANIC);
  await inspect(page, "incident-ended");
}

async function jobPage(page) {
  await page.goto(`${url}/#/job?job=shop&period=24h`);
  const timeline = region(page, "Timeline");
  await sees(timeline, "3 times since 14:24:00 CET");
  assert.deepEqual(await timeline.locator("h3").allTextContents(), [
    "Fri, 8 Mar 2030",
    "Thu, 7 Mar 2030",
  ]);
  assert.equal(
    (await timeline.locator(".strong").allInnerTexts()).join(" "),
    "Deployment Version Deployment Failure Restart Finding Restart Node Deployment",
  );

  const chart = (name) => page.getByRole("img", { name }).waitFor();
  await chart("Recent runs: 36 succeeded, 1 failed, 1 timed out, 1 interrupted, 1 stopped");
  await chart("3 deployments, 1 failed; 4 restarts, 1 crash not retried");
  const lane = page.locator(".lane").nth(1);
  const [whole, failed] = [await lane.boundingBox(), await lane.locator(".failed").boundingBox()];
  assert(Math.abs((failed.x - whole.x) / whole.width - (1 - 103 / 1440)) < 0.005);
  assert(Math.abs(failed.width / whole.width - 30 / 1440) < 0.005);
  await inspect(page, "job-history");
  await page.getByText("Each run").click();
  await sees(page.getByRole("row", { name: "Timed out" }), "5m");
}

async function report(page) {
  await click(page, "link", "Report");
  await sees(page.locator(".headlines"), "25%");
  await sees(region(page, "Flakiest jobs"), "<b>billing</b>");
  await page.getByRole("img", { name: "Incidents over time: 20 critical, 40 lesser" }).waitFor();
  await inspect(page, "report");
  await page.getByText("The same as a table").click();
  const incidents = await region(page, "Over time").locator("td:first-of-type").allInnerTexts();
  assert.deepEqual(incidents, ["0", "6", "15", "0", "3", "21", "9", "6"]);
}

async function away(page) {
  isAway = true;
  await click(page, "button", "30d");
  await sees(page, "The history is not available just now");
  await page.goto(`${url}/#/incident?occurrence=${findings[0].incident_id}`);
  await sees(page, "Next steps");
  await page.goto(`${url}/#/job?job=shop&period=7d`);
  await sees(region(page, "Activity"), "Live views go on working");
  await sees(region(page, "Findings"), "Job degraded");
  await sees(region(page, "Timeline"), "version 0 was submitted");
  assert.equal(await page.locator(".complaint, .banner").count(), 0);
  isAway = false;
  await sees(region(page, "Activity"), "4 restarts");
}
