// A week of history for `past.js`, which no cluster could live through in a test.

const MINUTE_MS = 60_000;
const DAY = 1440;

export const NOW = Date.parse("2030-03-08T15:00:00Z");
export const PANIC = `connecting to postgres://[redacted]@db.internal:5432/shop
thread 'main' panicked at src/main.rs:41:9:
\tno column <b>"total"</b> in ${"orders_".repeat(20)}`;

const before = (minutes) => new Date(NOW - minutes * MINUTE_MS).toISOString();
const range = (length, make) => Array.from({ length }, (_, n) => make(n));
const CAUSES = [
  ["crash_loop", "crash", "critical", "recovered"],
  ["unexpected_restart", "oom", "warning", "expired"],
  ["job_degraded", "below_count", "warning", "gone"],
];

/** `sample` is a real finding, so that each of these has every field. */
export function incidents(sample) {
  return range(60, (n) => {
    const [rule, reason, severity, resolution] = CAUSES[n % CAUSES.length];
    const [id, started_at, job] = [`past${n}`, before(100 + n * 160), n % 4 ? `job-${n}` : "shop"];
    const finding = {
      ...sample,
      ...{ id: `f${n}`, rule, reason, severity, job, started_at, task: "app", node: "client-7" },
      summary: `task app of default/${job} exited with code 101, 5 times in 4m`,
      evidence: ["version 12 changed the image from shop:1.4 to shop:1.5, 2m before"],
      attachments: [{ kind: "log", title: "stderr of task app in 3f2a9c1b", text: PANIC }],
    };
    const members = [finding, { ...sample, job, started_at }].slice(0, n % 2 ? 1 : 2);
    return {
      ...{ id, started_at, severity, resolution, finding, members, members_total: members.length },
      ...{ ended_at: before(65 + n * 160), merged_into: null, shard: null, nodes: ["client-7"] },
      cluster: n === 1 ? "far-away" : sample.cluster,
      jobs: [{ namespace: "default", id: job }],
    };
  });
}

function event(minutes, kind, cause, summary, more = {}) {
  const at = before(minutes);
  const place = { namespace: "default", job: "shop", node: null };
  return { id: at, at, last_at: at, count: 1, kind, cause, summary, ...place, ...more };
}

const restart = (minutes) =>
  event(minutes, "restart", "crash", "task app restarted after it exited with code 101", {
    node: "client-7",
  });

/** Newest first. */
export const events = [
  event(65, "deployment", "successful", "version 13 was deployed", { duration_seconds: 420 }),
  event(72, "version", null, "version 13 went back to version 11"),
  event(73, "deployment", "failed", "version 12 failed to deploy", { duration_seconds: 1800 }),
  event(75, "failure", "crash", "task app exited with code 101, and was not retried"),
  ...[80, 88, 96].map(restart),
  event(100, "finding", "firing", "critical crash_loop/crash", { incident_id: "past0" }),
  restart(101),
  event(700, "node", "down", "client-7 missed its heartbeat", { node: "client-7" }),
  event(1000, "deployment", "successful", "version 11 was deployed", { duration_seconds: 95 }),
];

export const runs = range(40, (n) => {
  const cause = { 2: "failed", 3: "timed_out", 17: "interrupted", 30: "stopped" }[n] ?? "succeeded";
  const duration_seconds = cause === "timed_out" ? 300 : 60 + ((n * 37) % 90);
  const more = { duration_seconds, node: "client-7", child: `shop/periodic-${1899000000 - n}` };
  return event(30 + n * 60, "run", cause, `a run ${cause}`, more);
});

function figures(n) {
  return {
    ...{ incidents: n * 3, critical_incidents: n, open_incidents: 0 },
    ...{ crashes: n * n * 2, restarts: n * n, runs: n * 24, failed_runs: n, mean_run_seconds: 94 },
    ...{ deployments: n * 4, failed_deployments: n, deployment_failure_rate: 0.25 },
    mean_deployment_seconds: 131,
  };
}

export function report(cluster) {
  const jobs = ["shop", "<b>billing</b>", "search", "mail"].map((job, n) => ({
    ...{ cluster, namespace: "default", job },
    ...figures(8 - n * 2),
  }));
  const days = [2, 5, 0, 1, 7, 3, 2].map((size, n) => ({
    starts_at: before(900 + (6 - n) * DAY),
    ...figures(size),
  }));
  return {
    ...{ since: before(7 * DAY), until: before(0), clusters: [cluster], total: figures(20) },
    time_to_recover: {
      incidents: 20,
      median_seconds: 260,
      p90_seconds: 2100,
      longest_seconds: 9e3,
    },
    causes: CAUSES.map(([rule, reason], n) => ({ rule, reason, incidents: 30 - n * 10 })),
    ...{ jobs, flakiest: jobs, days: days.filter(({ incidents }) => incidents > 0) },
  };
}
