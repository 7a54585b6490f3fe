// The report's charts over time.

import { columnChart, foldedTable, legend } from "../charts.js";
import { h } from "../dom.js";
import { card } from "../parts.js";
import { number, utcDay } from "../words.js";

/** @import { Fill } from "../charts.js" */
/** @import { Report } from "../types.js" */

const DAY_MS = 86_400_000;
const MOST_COLUMNS = 100;

const COUNTS = /** @type {const} */ ([
  ["incidents", "Incidents"],
  ["critical_incidents", "Critical"],
  ["crashes", "Crashes"],
  ["deployments", "Deployments"],
  ["failed_deployments", "Failed deployments"],
  ["runs", "Runs"],
  ["failed_runs", "Failed runs"],
]);

/** @typedef {(typeof COUNTS)[number][0]} Count */
/** @typedef {{label: string, sum: (count: Count) => number}} Column */

/** @type {{title: string, all: Count, rest: [Fill, string], worst?: [Count, string]}[]} */
const CHARTS = [
  {
    title: "Incidents",
    all: "incidents",
    rest: ["warned", "lesser"],
    worst: ["critical_incidents", "critical"],
  },
  { title: "Crashes", all: "crashes", rest: ["neutral", "in all"] },
  {
    title: "Deployments",
    all: "deployments",
    rest: ["fine", "succeeded"],
    worst: ["failed_deployments", "failed"],
  },
  {
    title: "Batch runs",
    all: "runs",
    rest: ["fine", "succeeded"],
    worst: ["failed_runs", "failed"],
  },
];

/** @param {Report} report */
export function byDay(report) {
  const dayOf = (/** @type {string} */ time, less = 0) =>
    Math.floor((Date.parse(time) - less) / DAY_MS);
  const first = dayOf(report.since);
  const days = Math.max(1, dayOf(report.until, 1) - first + 1);
  const width = Math.ceil(days / MOST_COLUMNS);
  const columns = Array.from({ length: Math.ceil(days / width) }, (_, position) => {
    const start = first + position * width;
    const own = report.days.filter(({ starts_at }) => {
      const day = dayOf(starts_at);
      return day >= start && day < start + width;
    });
    const sum = (/** @type {Count} */ count) => own.reduce((all, day) => all + day[count], 0);
    return { label: utcDay(start * DAY_MS), sum };
  });
  const charts = CHARTS.map((it) => chart(it, columns));
  const rows = columns.map(({ label, sum }) => [label, ...COUNTS.map(([it]) => number(sum(it)))]);
  const headings = [width > 1 ? "From" : "Day", ...COUNTS.map(([, heading]) => heading)];
  return card(
    "Over time",
    h("span.muted.small", {}, width > 1 ? `${number(width)} days a column` : "Days by UTC"),
    h("div.pairs.padded.charts", {}, charts),
    foldedTable("The same as a table", headings, rows),
  );
}

/**
 * @param {(typeof CHARTS)[number]} chart
 * @param {Column[]} columns
 */
function chart({ title, all, rest, worst }, columns) {
  /** @returns {[Fill, number, string][]} */
  const partsOf = (/** @type {Column["sum"]} */ sum) =>
    worst
      ? [
          ["failed", sum(worst[0]), worst[1]],
          [rest[0], sum(all) - sum(worst[0]), rest[1]],
        ]
      : [[rest[0], sum(all), rest[1]]];
  /** @returns {[Fill, string][]} */
  const wordsOf = (/** @type {Column["sum"]} */ sum) =>
    partsOf(sum).map(([fill, count, what]) => [fill, `${number(count)} ${what}`]);
  const textOf = (/** @type {Column["sum"]} */ sum) =>
    wordsOf(sum)
      .map(([, text]) => text)
      .join(", ");
  const total = (/** @type {Count} */ count) => columns.reduce((n, it) => n + it.sum(count), 0);
  const drawn = columns.map(({ label, sum }) => ({
    title: `${label}: ${textOf(sum)}`,
    parts: partsOf(sum).map(([fill, count]) => /** @type {[Fill, number]} */ ([fill, count])),
  }));
  return h(
    "div",
    {},
    h("div.row", {}, h("h3.grow", {}, title), legend(wordsOf(total))),
    columnChart(`${title} over time: ${textOf(total)}`, drawn, {
      ends: [columns[0]?.label, columns.length > 1 && columns.at(-1)?.label],
    }),
  );
}
