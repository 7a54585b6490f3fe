// Names, numbers and times, for people.

import { now } from "./state.js";

/** @import { Finding } from "./types.js" */

const NUMBER = new Intl.NumberFormat("en");
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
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

/** @param {Finding} finding */
export function titleOf({ rule, reason, trigger }) {
  const why = REASONS.get(`${rule}/${reason}`) ?? spoken(reason);
  return `${labelOf(rule)}: ${why}${trigger ? ` after ${spoken(trigger)}` : ""}`;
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

/**
 * @param {Intl.DateTimeFormat} style
 * @param {string} time
 */
function format(style, time) {
  const instant = Date.parse(time);
  return Number.isNaN(instant) ? time : style.format(instant);
}
