// What the words in a search box mean.

import { titleOf } from "./words.js";

/** @import { Finding, Place } from "./types.js" */

/** Nomad's IDs, in full or as their first eight digits. Any short word is inside some of them. */
const ID = /\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-f]*\d)[0-9a-f]{8}\b/g;
const SHORT_ID = 8;

/** @type {Record<string, (finding: Finding) => (string | null | undefined)[]>} For `name:value`. */
const FIELDS = {
  job: namesOfJob,
  namespace: (it) => [it.namespace],
  node: (it) => [it.node],
  rule: (it) => [it.rule, `${it.rule}/${it.reason}`],
};

/** @type {WeakMap<Finding, {text: string, ids: string[]}>} */
const indexes = new WeakMap();

/** @param {Place} place */
export function namesOfJob({ namespace, job }) {
  return job ? [job, `${namespace}/${job}`] : [];
}

/**
 * @param {string} search
 * @returns {(finding: Finding) => boolean} Whether a finding has every word of the search.
 */
export function matcherOf(search) {
  const tests = search.split(/\s+/).filter(Boolean).map(testOf);
  return (finding) => tests.every((test) => test(finding));
}

/**
 * @param {string} word
 * @returns {(finding: Finding) => boolean}
 */
function testOf(word) {
  const [, name = "", value] = /^([a-z]+):(.*)$/.exec(word) ?? [];
  const field = Object.hasOwn(FIELDS, name) && FIELDS[name];
  if (field) return (finding) => !value || field(finding).includes(value);
  const wanted = word.toLowerCase();
  return (finding) => {
    const { text, ids } = indexOf(finding);
    const isId = wanted.length >= SHORT_ID && ids.some((id) => id.startsWith(wanted));
    return isId || text.includes(wanted);
  };
}

/** @param {Finding} finding */
function indexOf(finding) {
  let index = indexes.get(finding);
  if (!index) {
    const { id, incident_id, allocations, deployment, rule, reason, trigger } = finding;
    const { group, task, node } = finding;
    const summary = finding.summary.toLowerCase();
    const names = [rule, reason, trigger, titleOf(finding), ...namesOfJob(finding)];
    const ids = [id, incident_id, deployment, ...allocations, ...(summary.match(ID) ?? [])];
    index = {
      text: [...names, group, task, node, summary.replace(ID, " ")].join(" ").toLowerCase(),
      ids: ids.filter((it) => it !== null),
    };
    indexes.set(finding, index);
  }
  return index;
}
