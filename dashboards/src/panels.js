// The few kinds of panel that the dashboards use, so that they look alike.

import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import * as prometheus from "@grafana/grafana-foundation-sdk/prometheus";
import * as stats from "@grafana/grafana-foundation-sdk/stat";
import * as timelines from "@grafana/grafana-foundation-sdk/statetimeline";
import * as tables from "@grafana/grafana-foundation-sdk/table";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";

export const DATASOURCE = { type: "prometheus", uid: "${datasource}" };

/**
 * @typedef {object} Panel
 * @property {string} title
 * @property {string} description
 * @property {number} width In 24ths.
 * @property {Record<string, string>} queries By legend, or in a table by the column's heading.
 * @property {string} [unit]
 * @property {string} [empty] What to show in place of "No data".
 *
 * @typedef {stats.PanelBuilder | tables.PanelBuilder | timelines.PanelBuilder | timeseries.PanelBuilder} Builder
 * @typedef {Record<string, string>} Colors By a regular expression for the end of a series' name.
 * @typedef {[string, ...[number, string][]]} Steps The lowest color, then where each other begins.
 * @typedef {{unit?: string, steps?: Steps, isBar?: boolean}} Column
 */

/** @param {number} position */
const refId = (position) => String.fromCharCode(65 + position);

/**
 * @template {Builder} B
 * @param {B} builder
 * @param {Panel} panel
 * @param {number} height
 * @param {(query: prometheus.DataqueryBuilder) => prometheus.DataqueryBuilder} shape
 */
function fill(builder, panel, height, shape) {
  builder.title(panel.title).description(panel.description).datasource(DATASOURCE);
  builder.span(panel.width).height(height);
  builder.unit(panel.unit ?? "short");
  if (panel.empty) builder.noValue(panel.empty);
  Object.entries(panel.queries).forEach(([legend, expression], position) => {
    const query = new prometheus.DataqueryBuilder()
      .refId(refId(position))
      .datasource(DATASOURCE)
      .editorMode(prometheus.QueryEditorMode.Code)
      .expr(expression)
      .legendFormat(legend);
    builder.withTarget(shape(query));
  });
  return builder;
}

/** @param {string} color */
function fixed(color) {
  return new dashboard.FieldColorBuilder().mode(dashboard.FieldColorModeId.Fixed).fixedColor(color);
}

/**
 * @param {Builder} builder
 * @param {Colors} colors
 */
function paint(builder, colors = {}) {
  for (const [name, color] of Object.entries(colors)) {
    builder.overrideByRegexp(`/(^| )(${name})$/`, [{ id: "color", value: fixed(color).build() }]);
  }
}

/** @param {Steps} steps */
function thresholds([lowest, ...higher]) {
  return new dashboard.ThresholdsConfigBuilder()
    .mode(dashboard.ThresholdsMode.Absolute)
    .steps([{ value: null, color: lowest }, ...higher.map(([value, color]) => ({ value, color }))]);
}

/**
 * @param {Record<string, [string, string]>} words The text and color for each value.
 * @returns {dashboard.ValueMapping[]}
 */
function mappings(words) {
  const results = Object.entries(words).map(([value, [text, color]]) => [value, { text, color }]);
  return [{ type: dashboard.MappingType.ValueToText, options: Object.fromEntries(results) }];
}

/** @param {boolean} isShown */
function legend(isShown) {
  return new common.VizLegendOptionsBuilder()
    .showLegend(isShown)
    .displayMode(common.LegendDisplayMode.List)
    .placement(common.LegendPlacement.Bottom);
}

/**
 * The present value. With `colors` it shows the name of the series in its place.
 * @param {Panel & {steps?: Steps, words?: Record<string, [string, string]>, colors?: Colors}} panel
 */
export function stat(panel) {
  // Grafana's own text for no data has no name to show.
  const none = panel.colors &&
    panel.empty && { [panel.empty]: `absent(${Object.values(panel.queries).join(" or ")})` };
  const whole = { ...panel, queries: { ...panel.queries, ...none } };
  const builder = fill(new stats.PanelBuilder(), whole, 4, (query) => query.instant())
    .graphMode(common.BigValueGraphMode.None)
    .textMode(panel.colors ? common.BigValueTextMode.Name : common.BigValueTextMode.Auto)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]))
    .thresholds(thresholds(panel.steps ?? ["text"]));
  if (panel.words) builder.mappings(mappings(panel.words));
  paint(builder, panel.colors);
  return builder;
}

/** @param {Panel & {colors?: Colors}} panel */
function graph(panel) {
  const builder = fill(new timeseries.PanelBuilder(), panel, 8, (query) => query.range())
    .axisSoftMin(0)
    .showPoints(common.VisibilityMode.Never)
    .legend(legend(true))
    .tooltip(
      new common.VizTooltipOptionsBuilder()
        .mode(common.TooltipDisplayMode.Multi)
        .sort(common.SortOrder.Descending),
    );
  if (!panel.unit) builder.decimals(0);
  paint(builder, panel.colors);
  return builder;
}

/**
 * Gauges and rates over time.
 * @param {Panel & {colors?: Colors}} panel
 */
export function lines(panel) {
  const builder = graph(panel).lineWidth(2).fillOpacity(8);
  if (!panel.unit) builder.lineInterpolation(common.LineInterpolation.StepAfter);
  // What should be is a dashed line, against which to read what is.
  return builder.overrideByRegexp("/ desired$/", [
    { id: "custom.lineStyle", value: { fill: "dash", dash: [10, 10] } },
    { id: "custom.fillOpacity", value: 0 },
  ]);
}

/**
 * Events in each step. A step must be no shorter than the time between scrapes.
 * @param {Panel & {colors?: Colors}} panel
 */
export function bars(panel) {
  return graph({ empty: "None", ...panel })
    .interval("1m")
    .maxDataPoints(120)
    .drawStyle(common.GraphDrawStyle.Bars)
    .barAlignment(common.BarAlignment.Before)
    .fillOpacity(80)
    .stacking(new common.StackingConfigBuilder().mode(common.StackingMode.Normal));
}

/**
 * A band for each series, for as long as it is there.
 * @param {Panel & {colors?: Colors, color?: string}} panel
 */
export function timeline(panel) {
  const builder = fill(new timelines.PanelBuilder(), panel, 6, (query) => query.range())
    .showValue(common.VisibilityMode.Never)
    .colorScheme(fixed(panel.color ?? "blue"))
    .legend(legend(false));
  paint(builder, panel.colors);
  return builder;
}

/**
 * A row for each set of labels, and a column for each query.
 * @param {Panel & {
 *   labels: Record<string, string>,
 *   columns?: Record<string, Column>,
 *   sortBy: {label: string} | {column: string},
 *   colors?: Record<string, Colors>,
 *   links?: Record<string, {title: string, url: string}>,
 * }} panel `labels` gives their order and headings. A query headed "" has no column.
 */
export function table(panel) {
  const headings = Object.keys(panel.queries);
  /** @param {string} heading */
  const field = (heading) =>
    headings.length > 1 ? `Value #${refId(headings.indexOf(heading))}` : "Value";
  const order = [...Object.keys(panel.labels), ...headings.map(field)];
  const hidden = ["Time", ...headings.filter((heading) => !heading).map(field)];
  const sort =
    "label" in panel.sortBy
      ? { field: panel.sortBy.label }
      : { field: field(panel.sortBy.column), desc: true };

  const builder = fill(new tables.PanelBuilder(), { empty: "None", ...panel }, 8, (query) =>
    query.instant().format(prometheus.PromQueryFormat.Table),
  )
    // What stands in for an empty table would otherwise fill each empty cell too.
    .overrideByFieldType("string", [{ id: "noValue", value: "" }])
    .overrideByFieldType("number", [{ id: "noValue", value: "-" }])
    .withTransformation({ id: "merge", options: {} })
    .withTransformation({ id: "sortBy", options: { sort: [sort] } })
    .withTransformation({
      id: "organize",
      options: {
        excludeByName: Object.fromEntries(hidden.map((name) => [name, true])),
        indexByName: Object.fromEntries(order.map((name, position) => [name, position])),
      },
    });

  const coloredText = { id: "custom.cellOptions", value: { type: "color-text" } };
  for (const [label, heading] of Object.entries(panel.labels)) {
    const [colors, link] = [panel.colors?.[label], panel.links?.[label]];
    /** @type {dashboard.DynamicConfigValue[]} */
    const properties = [
      { id: "displayName", value: heading },
      // With a numeric unit, a job called 1000 would be shown as 1 K.
      { id: "unit", value: "string" },
    ];
    if (link) properties.push({ id: "links", value: [link] });
    if (colors) {
      const words = Object.entries(colors).map(([text, color]) => [text, [text, color]]);
      properties.push({ id: "mappings", value: mappings(Object.fromEntries(words)) }, coloredText);
    }
    builder.overrideByName(label, properties);
  }
  for (const heading of headings.filter(Boolean)) {
    const { unit, steps, isBar } = panel.columns?.[heading] ?? {};
    /** @type {dashboard.DynamicConfigValue[]} */
    const properties = [{ id: "displayName", value: heading }];
    if (unit) properties.push({ id: "unit", value: unit });
    if (steps) {
      const bar = { id: "custom.cellOptions", value: { type: "gauge", mode: "basic" } };
      properties.push(
        { id: "thresholds", value: thresholds(steps).build() },
        isBar ? bar : coloredText,
      );
    }
    if (isBar) properties.push({ id: "min", value: 0 }, { id: "max", value: 1 });
    builder.overrideByName(field(heading), properties);
  }
  return builder;
}
