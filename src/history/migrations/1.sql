-- The same statements serve SQLite and PostgreSQL. Times are Unix nanoseconds, and keys are hashes.

-- A job, or without a namespace a node.
CREATE TABLE subjects (
  subject BIGINT PRIMARY KEY,
  name_key BIGINT NOT NULL,
  cluster TEXT NOT NULL,
  namespace TEXT NOT NULL,
  name TEXT NOT NULL
);
CREATE INDEX subjects_by_name ON subjects (name_key);

CREATE TABLE events (
  id BIGINT PRIMARY KEY,
  cluster_key BIGINT NOT NULL,
  at BIGINT NOT NULL,
  job BIGINT NOT NULL,
  node BIGINT NOT NULL,
  is_run BIGINT NOT NULL,
  measure BIGINT NOT NULL,
  amount BIGINT NOT NULL,
  milliseconds BIGINT NOT NULL,
  data TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (at, cluster_key, job, measure, amount, milliseconds);
CREATE INDEX events_by_job ON events (job, at, id);
CREATE INDEX events_by_node ON events (node, at, id) WHERE node <> 0;

-- The sums of each day's events, by UTC.
CREATE TABLE days (
  day BIGINT NOT NULL,
  job BIGINT NOT NULL,
  measure BIGINT NOT NULL,
  cluster_key BIGINT NOT NULL,
  amount BIGINT NOT NULL,
  milliseconds BIGINT NOT NULL,
  PRIMARY KEY (day, job, measure)
);
CREATE INDEX days_by_measure ON days (day, measure, cluster_key, amount, milliseconds);

-- How much room each hour's events take.
CREATE TABLE sizes (
  cluster_key BIGINT NOT NULL,
  hour BIGINT NOT NULL,
  bytes BIGINT NOT NULL,
  PRIMARY KEY (cluster_key, hour)
);

-- Events from before this have been deleted, and are not counted again if they come back.
CREATE TABLE cutoffs (
  cluster_key BIGINT PRIMARY KEY,
  at BIGINT NOT NULL
);

CREATE TABLE incidents (
  id TEXT PRIMARY KEY,
  cluster_key BIGINT NOT NULL,
  shard TEXT NOT NULL,
  started_at BIGINT NOT NULL,
  ended_at BIGINT,
  resolution TEXT NOT NULL,
  is_merged BIGINT NOT NULL,
  severity BIGINT NOT NULL,
  job BIGINT NOT NULL,
  rule TEXT NOT NULL,
  reason TEXT NOT NULL,
  bytes BIGINT NOT NULL
);
CREATE INDEX incidents_by_start ON incidents (started_at, id);
CREATE INDEX incidents_by_end ON incidents (ended_at);

CREATE TABLE incident_data (
  id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
  data TEXT NOT NULL
);

CREATE TABLE incident_subjects (
  id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
  subject BIGINT NOT NULL,
  PRIMARY KEY (id, subject)
);
CREATE INDEX incidents_by_subject ON incident_subjects (subject, id);
