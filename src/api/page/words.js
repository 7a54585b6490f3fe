// Names, numbers and times, for people.

import { now } from "./state.js";

/** @import { Resolution } from "./types.js" */

/** @type {Intl.DateTimeFormatOptions} */
const MINUTE = { hour: "2-digit", minute: "2-digit" };
/** @type {Intl.DateTimeFormatOptions} */
const UTC_DATE = { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };

const NUMBER = new Intl.NumberFormat("en");
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const ZONED = style({ ...MINUTE, second: "2-digit" }, "short");
const DAY = style({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
const DATED = style({ ...MINUTE, day: "numeric", month: "short", year: "numeric" }, "short");
const UTC_TIME = style({ ...MINUTE, ...UTC_DATE }, "short");
const UTC_DAY = style(UTC_DATE);
const [TICK_DAY, TICK_TIME] = [style({ day: "numeric", month: "short" }), style(MINUTE)];
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 });
/** @type {Record<Resolution, [string, string]>} Each one's name and meaning. */
const ENDINGS = {
  recovered: ["Resolved", "The work was seen working again."],
  gone: ["Stopped or replaced", "It was stopped, purged, scaled to zero or replaced."],
  expired: ["Gone quiet", "It did not happen again for long enough."],
  unwatched: ["No longer watched", "The watchdog stopped judging it. The trouble may go on."],
};
const SPELLINGS = new Map([
  ["oom", "out of memory"],
  ["consul_unreachable", "Consul unreachable"],
]);
/** For reasons whose names say too little after their rule's. */
const REASONS = new Map([
  ["service_unhealthy/some_failing", "some allocations fail checks"],
  ["service_unhealthy/all_failing", "all allocations fail checks"],
  ["batch_failed/failed", "Nomad gave up"],
  ["batch_overdue/no_success", "no recent success"],
  ["hook_failed/poststart", "poststart task"],
  ["hook_failed/poststop", "poststop task"],
  ["node_stuck/failing_starts", "tasks fail to start"],
]);

/** @param {string} name Such as `canary_wedged`. */
export function spoken(name) {
  return SPELLINGS.get(name) ?? name.replaceAll("_", " ");
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} name */
export function labelOf(name) {
  return capitalised(spoken(name));
}

/** @param {{rule: string, reason: string, trigger?: string | null}} finding */
export function titleOf({ rule, reason, trigger }) {
  const why = REASONS.get(`${rule}/${reason}`) ?? spoken(reason);
  return `${labelOf(rule)}: ${why}${trigger ? ` after ${spoken(trigger)}` : ""}`;
}

/**
 * @param {Resolution | null | undefined} resolution
 * @returns {["good" | "unknown", string]}
 */
export function endingOf(resolution) {
  const name = resolution ? (ENDINGS[resolution]?.[0] ?? labelOf(resolution)) : "Ended";
  return [resolution === "recovered" ? "good" : "unknown", name];
}

/** @param {Resolution | null} resolution */
export function meaningOf(resolution) {
  return resolution && ENDINGS[resolution]?.[1];
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return PERCENT.format(share);
}

/** @param {number} count */
export function number(count) {
  return NUMBER.format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m`;
  if (hours < 24) return `${hours}h${minutes % 60 ? ` ${minutes % 60}m` : ""}`;
  return `${Math.floor(hours / 24)}d${hours % 24 ? ` ${hours % 24}h` : ""}`;
}

/**
 * Finer than `span`, for comparing one run with another.
 * @param {number} seconds
 */
export function duration(seconds) {
  if (seconds < 1) return "under 1s";
  const rest = seconds > 60 && seconds < 3600 ? Math.floor(seconds % 60) : 0;
  return `${span(seconds * 1000)}${rest ? ` ${rest}s` : ""}`;
}

/** @param {string} time */
export function isPast(time) {
  return Date.parse(time) <= now();
}

/** @param {string} time */
export function fullDate(time) {
  return format(DATE, time);
}

/** @param {string} time */
export function clockTime(time) {
  return format(CLOCK, time);
}

/** @param {string} time */
export function zonedTime(time) {
  return format(ZONED, time);
}

/** @param {string} time */
export function dayOf(time) {
  return format(DAY, time);
}

/** @param {string} time */
export function dateAndTime(time) {
  return format(DATED, time);
}

/** @param {string} time */
export function utcTime(time) {
  return format(UTC_TIME, time);
}

/** @param {number} instant */
export function utcDay(instant) {
  return UTC_DAY.format(instant);
}

/**
 * @param {number} instant
 * @param {boolean} isDay
 */
export function tickLabel(instant, isDay) {
  return (isDay ? TICK_DAY : TICK_TIME).format(instant);
}

/** The reader's time zone. */
export function zone() {
  return ZONED.formatToParts(now()).find(({ type }) => type === "timeZoneName")?.value;
}

/**
 * @param {Intl.DateTimeFormatOptions} options
 * @param {"short"} [timeZoneName]
 */
function style(options, timeZoneName) {
  return new Intl.DateTimeFormat(undefined, { ...options, timeZoneName });
}

/**
 * @param {Intl.DateTimeFormat} style
 * @param {string} time
 */
function format(style, time) {
  const instant = Date.parse(time);
  return Number.isNaN(instant) ? time : style.format(instant);
}
