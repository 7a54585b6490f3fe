// Queries that hold across a change of leader.
//
// A cluster's series move from one `instance` to another with the lead. Only `cluster_info` names
// the cluster and the shard, so each query picks its instances through that.

/**
 * Matches a label against a variable. Grafana's default escaping leaves double quotes as they
 * are, so this uses its `regex` format inside a raw string.
 * @param {string} label
 * @param {string} variable
 * @param {{orNone?: boolean}} options `orNone` also matches series without the label.
 */
export function chosen(label, variable, { orNone = false } = {}) {
  return `${label}=~\`\${${variable}:regex}${orNone ? "|" : ""}\``;
}

const IN_CLUSTER = chosen("cluster", "cluster");
export const IN_NAMESPACE = chosen("namespace", "namespace");
export const IN_JOB = `${IN_NAMESPACE}, ${chosen("job_id", "job")}`;
/** Trouble with a node has no job, but speaks for what the jobs on it suffered. */
export const IN_JOB_OR_NONE = [
  chosen("namespace", "namespace", { orNone: true }),
  chosen("job_id", "job", { orNone: true }),
].join(", ");

/**
 * @param {string} name A metric's name without its prefix.
 * @param {string[]} matchers
 */
export function metric(name, ...matchers) {
  return `nomad_watchdog_${name}${matchers.length ? `{${matchers.join(", ")}}` : ""}`;
}

/** The copies of the watchdog whose series a dashboard shows. */
export class Copies {
  /** @param {string} info A selector of `cluster_info`. */
  constructor(info) {
    this.info = info;
  }

  /**
   * A gauge, counted once even while an old and a new leader both have it.
   * @param {string} labels All that tell its series apart.
   * @param {string} selector
   */
  gauge(labels, selector) {
    return `max by (${labels}) (${selector} and on (job, instance) ${this.info})`;
  }

  /**
   * Adds `shard` to series about the watchdog itself.
   * @param {string} series
   */
  withShard(series) {
    const shards = `group by (job, instance, shard) (${this.info})`;
    return `${series} * on (job, instance) group_left (shard) ${shards}`;
  }

  /**
   * Keeps what came from these copies, those that ended during `window` included.
   * @param {string} window
   * @param {string} series
   */
  within(window, series) {
    return `${series} and on (job, instance) last_over_time(${this.info}[${window}])`;
  }

  /**
   * A gauge's greatest value during `window`.
   * @param {string} window
   * @param {string} labels
   * @param {string} selector
   */
  peak(window, labels, selector) {
    return `max by (${labels}) (${this.within(window, `max_over_time(${selector}[${window}])`)})`;
  }

  /**
   * @param {string} labels
   * @param {string} counter
   */
  rate(labels, counter) {
    const rates = this.within("$__rate_interval", `rate(${counter}[$__rate_interval])`);
    return `sum by (${labels}) (${rates})`;
  }

  /**
   * How much a counter rose in the dashboard's time range.
   * @param {string} labels
   * @param {string} counter
   */
  total(labels, counter) {
    const rises = this.within("$__range", `round(increase(${counter}[$__range]))`);
    return `sum by (${labels}) (${rises})`;
  }

  /**
   * How much a counter rose in each step. `increase()` would show one restart as 1.3, or lose it
   * between two windows. A counter that fell has begun again at zero.
   * @param {string} labels
   * @param {string} counter
   */
  perStep(labels, counter) {
    const [highest, lowest] = ["max", "min"].map(
      (end) => `${end}_over_time(${counter}[$__interval])`,
    );
    const before = `last_over_time(${counter}[5m] offset $__interval) or ${lowest}`;
    const rises = this.within("$__interval", `(${highest} - (${before}) >= 0 or ${highest})`);
    return `sum by (${labels}) (${rises}) > 0`;
  }

  /**
   * A sum that is zero when all is well, and absent when no leader can tell.
   * @param {string} series
   */
  count(series) {
    return `sum(${series}) or 0 * (${this.gauge("", metric("feed_up"))} == 1)`;
  }
}

export const cluster = new Copies(metric("cluster_info", IN_CLUSTER));
export const shards = new Copies(metric("cluster_info", IN_CLUSTER, chosen("shard", "shard")));
