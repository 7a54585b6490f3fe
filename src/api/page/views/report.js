// A period in figures and charts.

import { Polled, pathOf } from "../api.js";
import { Change } from "../change.js";
import { barList, table } from "../charts.js";
import { h } from "../dom.js";
import {
  card,
  changeButton,
  complaint,
  facts,
  field,
  form,
  heading,
  paged,
  placeOf,
} from "../parts.js";
import { absence, periodChoice, staleness } from "../past.js";
import { addressOf, parameter } from "../route.js";
import { counted, duration, labelOf, number, percent, titleOf, utcTime } from "../words.js";
import { byDay } from "./report-days.js";

/** @import { Child } from "../dom.js" */
/** @import { JobFigures, Report } from "../types.js" */

const FILTERS = ["since", "until", "cluster"];
const USUAL_PERIOD = "7d";
const REFRESH_MS = 60_000;
const DOWNLOAD_MS = 20_000;
const CAUSES_SHOWN = 10;

const polled = new Polled(REFRESH_MS);
const saving = new Change();

export function reportView() {
  const given = Object.fromEntries(FILTERS.map((name) => [name, parameter(name)]));
  const path = pathOf("report", given);
  const answer = polled.answerTo(path);
  const report = /** @type {Report | undefined} */ (answer?.body);
  // A plain link could not bear the token.
  const save =
    (/** @type {string} */ format, /** @type {string} */ file) => (/** @type {Element} */ origin) =>
      saving.make("GET", pathOf("report", { ...given, format }), {
        origin,
        purpose: "save the report",
        read: (response) => response.blob(),
        onDone: (content) => download(content, file),
      });
  const downloads = report && [
    changeButton(saving, save("csv", "report.csv"), "Save as CSV"),
    changeButton(saving, save("markdown", "report.md"), "Save as Markdown"),
  ];
  const scope = report && [
    `${utcTime(report.since)} to ${utcTime(report.until)}`,
    report.clusters.length > 1 && ` · ${report.clusters.join(", ")}`,
  ];
  return [
    heading("Report", scope, downloads),
    complaint(saving.error),
    h("div.card", {}, periodForm(given), staleness(answer)),
    report ? figures(report) : h("div.card", {}, absence(answer)),
  ];
}

/**
 * @param {Blob} content
 * @param {string} name
 */
function download(content, name) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** @param {Record<string, string>} given */
function periodForm(given) {
  const go = (/** @type {Record<string, string | undefined>} */ values) =>
    location.assign(addressOf("report", values));
  const text = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    field(labelOf(name), { name, initial: given[name], placeholder, spellcheck: "false" });
  const choice = periodChoice(
    ["24h", "7d", "30d", "90d"].map((name) => [name, name]),
    given.until ? "" : given.since || USUAL_PERIOD,
    (since) => go({ since, cluster: given.cluster }),
  );
  const fields = [text("since", "7d, or a date"), text("until", "now")];
  const submit = h("button.button.primary", {}, "Show");
  const custom = form(JSON.stringify(given), go, fields, text("cluster", "all"), submit);
  return h("div.period", {}, choice, custom);
}

/** @param {Report} report */
function figures(report) {
  return [
    headlines(report),
    byDay(report),
    h("div.pairs", {}, causes(report), flakiest(report)),
    h("div.pairs", {}, recovery(report), work(report)),
    jobs(report),
  ];
}

/** @param {number | null | undefined} seconds */
function took(seconds) {
  return typeof seconds === "number" ? duration(seconds) : "–";
}

/** @param {Report} report */
function headlines({ total, time_to_recover }) {
  const rate = total.deployment_failure_rate;
  const tiles = [
    [
      "Incidents",
      number(total.incidents),
      `${number(total.critical_incidents)} critical, ${number(total.open_incidents)} open`,
    ],
    ["Time to recover", took(time_to_recover?.median_seconds), "the median"],
    ["Crashes", number(total.crashes), counted(total.restarts, "restart")],
    [
      "Deployments failed",
      rate === null ? "–" : percent(rate),
      `${number(total.failed_deployments)} of ${number(total.deployments)}`,
    ],
  ].map(([name, value, note]) =>
    h(
      "div.card",
      {},
      h("dt.muted.small", {}, name),
      h("dd", {}, h("p.tile-count", {}, value), h("p.muted.small", {}, note)),
    ),
  );
  return h("dl.headlines", {}, tiles);
}

/** @param {string} text */
function none(text) {
  return h("p.padded.muted", {}, text);
}

/** @param {Report} report */
function causes({ causes }) {
  const shown = causes.slice(0, CAUSES_SHOWN);
  const rest = causes.slice(CAUSES_SHOWN).reduce((sum, it) => sum + it.incidents, 0);
  return card(
    "Incidents by cause",
    h("a", { href: addressOf("history", periodOf()) }, "List them"),
    shown.length ? barList(shown.map((it) => [titleOf(it), it.incidents])) : none("None began."),
    rest > 0 && h("p.footnote", {}, `And ${number(rest)} with rarer causes.`),
  );
}

function periodOf() {
  const since = parameter("since") || USUAL_PERIOD;
  return { since, until: parameter("until"), cluster: parameter("cluster") };
}

/**
 * @param {JobFigures} job
 * @param {Report} report
 */
function nameOf(job, { clusters }) {
  const cluster = clusters.length > 1 && h("span.muted.small", {}, ` in ${job.cluster}`);
  return [placeOf(job, job.cluster), cluster];
}

/** @param {Report} report */
function flakiest(report) {
  /** @type {[Child, number][]} */
  const rows = report.flakiest.map((job) => [nameOf(job, report), job.crashes]);
  const unit = h("span.muted.small", {}, "By crashes");
  return card("Flakiest jobs", unit, rows.length ? barList(rows) : none("No task crashed."));
}

/** @param {Report} report */
function recovery({ time_to_recover: spread }) {
  const content =
    spread &&
    facts([
      ["Incidents that recovered", number(spread.incidents)],
      ["Half within", took(spread.median_seconds)],
      ["Nine in ten within", took(spread.p90_seconds)],
      ["The longest", took(spread.longest_seconds)],
    ]);
  return card("Time to recover", null, content ?? none("No incident recovered."));
}

/**
 * @param {number} all
 * @param {number} failed
 */
function tally(all, failed) {
  return [number(all), failed > 0 && h("span.alarming", {}, ` (${number(failed)} failed)`)];
}

/** @param {Report} report */
function work({ total }) {
  return card(
    "Deployments and runs",
    null,
    facts([
      ["Deployments", tally(total.deployments, total.failed_deployments)],
      ["Mean deployment", took(total.mean_deployment_seconds)],
      ["Batch runs", tally(total.runs, total.failed_runs)],
      ["Mean run", took(total.mean_run_seconds)],
    ]),
  );
}

/** @param {Report} report */
function jobs(report) {
  const [page, pager] = paged(report.jobs);
  const headings = ["Job", "Incidents", "Crashes", "Restarts", "Deployments", "Mean deployment"];
  const rows = page.map((job) => {
    const filter = { ...periodOf(), cluster: job.cluster, namespace: job.namespace, job: job.job };
    const count = number(job.incidents);
    return [
      nameOf(job, report),
      job.incidents ? h("a", { href: addressOf("history", filter) }, count) : count,
      number(job.crashes),
      number(job.restarts),
      tally(job.deployments, job.failed_deployments),
      took(job.mean_deployment_seconds),
      tally(job.runs, job.failed_runs),
      took(job.mean_run_seconds),
    ];
  });
  const content = table("Each job's figures", [...headings, "Runs", "Mean run"], rows);
  const order = h("span.muted.small", {}, "Most incidents first");
  return card("By job", order, rows.length ? content : none("Nothing happened."), pager);
}
