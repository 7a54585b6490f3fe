// Charts made of plain elements. Each is one image to a screen reader, so give its figures as text.

import { h } from "./dom.js";
import { number } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"fine" | "neutral" | "warned" | "failed"} Fill Failure is hatched as well as red. */

/**
 * @param {string} description
 * @param {{title: string, parts: [Fill, number][]}[]} columns Their parts from the bottom up.
 * @param {{format?: (value: number) => string, ends: [Child, Child]}} scales
 */
export function columnChart(description, columns, { format = number, ends }) {
  const totals = columns.map(({ parts }) => parts.reduce((sum, [, value]) => sum + value, 0));
  const most = Math.max(1, ...totals);
  const drawn = columns.map(({ title, parts }) =>
    h(
      "div",
      { title },
      parts.map(([fill, value]) => value > 0 && h(`span.${fill}`, { "--share": value / most })),
    ),
  );
  return h(
    "div.chart",
    { role: "img", "aria-label": description },
    h("div.scale", {}, format(most)),
    h("div.plot", {}, drawn),
    h("div.scale", {}, h("span", {}, ends[0]), h("span", {}, ends[1])),
  );
}

/** @param {[Fill, string][]} entries */
export function legend(entries) {
  const items = entries.map(([fill, text]) => h("li", {}, h(`span.${fill}`), text));
  return h("ul.row.legend", {}, items);
}

/** @param {[Child, number][]} rows Each one's label and count. */
export function barList(rows) {
  const most = Math.max(1, ...rows.map(([, count]) => count));
  const items = rows.map(([label, count]) =>
    h(
      "li.progress",
      {},
      h("div.row", {}, h("span.grow", {}, label), number(count)),
      h("div.bar", {}, h("span", { "--share": count / most })),
    ),
  );
  return h("ul.padded.causes", {}, items);
}

/**
 * It scrolls sideways by itself where it does not fit.
 * @param {string} label
 * @param {string[]} headings
 * @param {Child[][]} rows The first cell names the row.
 */
export function table(label, headings, rows) {
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  const body = rows.map(([name, ...cells]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h(
    "div.table",
    { role: "group", "aria-label": label, tabindex: 0 },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

/** @type {typeof table} */
export function foldedTable(label, headings, rows) {
  return h("details.figures", {}, h("summary", {}, label), table(label, headings, rows));
}
