SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA nomad_watchdog;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE nomad_watchdog.cutoffs (
    cluster_key bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE nomad_watchdog.days (
    day bigint NOT NULL,
    job bigint NOT NULL,
    measure bigint NOT NULL,
    cluster_key bigint NOT NULL,
    amount bigint NOT NULL,
    milliseconds bigint NOT NULL
);
CREATE TABLE nomad_watchdog.events (
    id bigint NOT NULL,
    cluster_key bigint NOT NULL,
    at bigint NOT NULL,
    job bigint NOT NULL,
    node bigint NOT NULL,
    is_run bigint NOT NULL,
    measure bigint NOT NULL,
    amount bigint NOT NULL,
    milliseconds bigint NOT NULL,
    data text NOT NULL
);
CREATE TABLE nomad_watchdog.incident_data (
    id text NOT NULL,
    data text NOT NULL
);
CREATE TABLE nomad_watchdog.incident_subjects (
    id text NOT NULL,
    subject bigint NOT NULL
);
CREATE TABLE nomad_watchdog.incidents (
    id text NOT NULL,
    cluster_key bigint NOT NULL,
    shard text NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint,
    resolution text NOT NULL,
    is_merged bigint NOT NULL,
    severity bigint NOT NULL,
    job bigint NOT NULL,
    rule text NOT NULL,
    reason text NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE nomad_watchdog.migrations (
    version bigint NOT NULL
);
CREATE TABLE nomad_watchdog.sizes (
    cluster_key bigint NOT NULL,
    hour bigint NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE nomad_watchdog.subjects (
    subject bigint NOT NULL,
    name_key bigint NOT NULL,
    cluster text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL
);
INSERT INTO nomad_watchdog.days VALUES (20816, 3654869718395723832, 3, -7676390254124548123, 1, 0);
INSERT INTO nomad_watchdog.days VALUES (20816, 3654869718395723832, 7, -7676390254124548123, 1, 1119);
INSERT INTO nomad_watchdog.events VALUES (-4093755291046665037, -7676390254124548123, 1798561093973578046, 3654869718395723832, 0, 0, 0, 1, 0, '{"id":"bd7fdaa28d997634","cluster":"nomad","namespace":"default","job":"import","node":null,"at":"2026-12-29T16:18:13.973Z","last_at":"2026-12-29T16:18:13.973Z","count":1,"kind":"version","cause":null,"group":null,"task":null,"summary":"version 0 was submitted","child":null,"duration_seconds":null,"incident_id":null}');
INSERT INTO nomad_watchdog.events VALUES (-4888740088902737453, -7676390254124548123, 1798561094861318467, 3654869718395723832, -7224060618159141030, 0, 3, 1, 0, '{"id":"85c153858091fec4","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:14.861Z","last_at":"2026-12-29T16:18:14.861Z","count":1,"kind":"failure","cause":"crash","group":"work","task":"app","summary":"task app of group work failed after it exited with code 2, and was not restarted","child":null,"duration_seconds":null,"incident_id":null}');
INSERT INTO nomad_watchdog.events VALUES (5972343183390558251, -7676390254124548123, 1798561095114691274, 3654869718395723832, -7224060618159141030, 1, 7, 1, 1119, '{"id":"268953b8989f5d75","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:15.114Z","last_at":"2026-12-29T16:18:15.114Z","count":1,"kind":"run","cause":"failed","group":null,"task":null,"summary":"a run ended when task app failed after it exited with code 2","child":null,"duration_seconds":1.119,"incident_id":null}');
INSERT INTO nomad_watchdog.events VALUES (6226368937770769774, -7676390254124548123, 1798561097122492427, 3654869718395723832, -7224060618159141030, 0, 0, 1, 0, '{"id":"1ecfd601a95bd956","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:17.122Z","last_at":"2026-12-29T16:18:17.122Z","count":1,"kind":"finding","cause":"firing","group":"work","task":"app","summary":"warning batch_failed/failed: import: its run ended when task app failed after it exited with code 2; no success is known","child":null,"duration_seconds":null,"incident_id":"2574ca8df5d0b71e"}');
INSERT INTO nomad_watchdog.events VALUES (4865120216655675728, -7676390254124548123, 1798561098229008150, 3654869718395723832, -7224060618159141030, 0, 0, 1, 0, '{"id":"fc2b21b620bbfa10","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:18.229Z","last_at":"2026-12-29T16:18:18.229Z","count":1,"kind":"notification","cause":"sent","group":"work","task":"app","summary":"test was told of batch_failed/failed","child":null,"duration_seconds":null,"incident_id":"2574ca8df5d0b71e"}');
INSERT INTO nomad_watchdog.events VALUES (-7504206914661862902, -7676390254124548123, 1798561098310327334, 3654869718395723832, 0, 0, 0, 1, 0, '{"id":"7f44e8ee1b501fb3","cluster":"nomad","namespace":"default","job":"import","node":null,"at":"2026-12-29T16:18:18.310Z","last_at":"2026-12-29T16:18:18.310Z","count":1,"kind":"stop","cause":null,"group":null,"task":null,"summary":"the job was purged or collected","child":null,"duration_seconds":null,"incident_id":null}');
INSERT INTO nomad_watchdog.events VALUES (6843763651781890105, -7676390254124548123, 1798561098310327335, 3654869718395723832, -7224060618159141030, 0, 0, 1, 0, '{"id":"369c8a986fea945b","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:18.310Z","last_at":"2026-12-29T16:18:18.310Z","count":1,"kind":"finding","cause":"gone","group":"work","task":"app","summary":"batch_failed/failed ended (stopped or replaced)","child":null,"duration_seconds":null,"incident_id":"2574ca8df5d0b71e"}');
INSERT INTO nomad_watchdog.events VALUES (-7516753474221958873, -7676390254124548123, 1798561099193299935, 3654869718395723832, -7224060618159141030, 0, 0, 1, 0, '{"id":"1d41729e7af517cc","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:19.193Z","last_at":"2026-12-29T16:18:19.193Z","count":1,"kind":"notification","cause":"sent","group":"work","task":"app","summary":"test was told that batch_failed/failed ended (stopped or replaced)","child":null,"duration_seconds":null,"incident_id":"2574ca8df5d0b71e"}');
INSERT INTO nomad_watchdog.events VALUES (-4720497755697099774, -7676390254124548123, 1798561119465046771, 3654869718395723832, -7224060618159141030, 0, 0, 1, 0, '{"id":"869a92d4a3da1cec","cluster":"nomad","namespace":"default","job":"import","node":"client-0","at":"2026-12-29T16:18:39.465Z","last_at":"2026-12-29T16:18:39.465Z","count":1,"kind":"notification","cause":"sent","group":"work","task":"app","summary":"test was told that batch_failed/failed ended (stopped or replaced)","child":null,"duration_seconds":null,"incident_id":"2574ca8df5d0b71e"}');
INSERT INTO nomad_watchdog.incident_data VALUES ('2574ca8df5d0b71e', '{"id":"2574ca8df5d0b71e","cluster":"nomad","shard":null,"started_at":"2026-12-29T16:18:15.114Z","ended_at":"2026-12-29T16:18:18.310Z","resolution":"gone","merged_into":null,"severity":"warning","finding":{"id":"e794051ed37024f2","state":"firing","rule":"batch_failed","reason":"failed","trigger":null,"severity":"warning","cluster":"nomad","namespace":"default","job":"import","group":"work","task":"app","node":"client-0","allocations":["047ccd8b-ce1a-b5c5-e048-20ac59e21ecd"],"deployment":null,"summary":"import: its run ended when task app failed after it exited with code 2; no success is known","started_at":"2026-12-29T16:18:15.114Z","resolved_at":null,"resolution":null,"evidence":["2026-12-29T16:18:15Z: allocation 047ccd8b on client-0 ended when task app failed after it exited with code 2"],"attachments":[{"kind":"log","allocation":"047ccd8b-ce1a-b5c5-e048-20ac59e21ecd","task":"app","title":"stderr of task app in allocation 047ccd8b","text":"connecting to postgres://[redacted]@db:5432/shop\nDB_PASSWORD=[redacted]\n{\"user\": \"shop\", \"api_key\": \"[redacted]\"}\nAuthorization: [redacted]\n-----BEGIN RSA PRIVATE KEY-----\n[redacted]\n<!channel> ```\npanic: index out of range [5]"}],"next_steps":["nomad job status import","nomad alloc status 047ccd8b-ce1a-b5c5-e048-20ac59e21ecd","nomad alloc logs -stderr -tail 047ccd8b-ce1a-b5c5-e048-20ac59e21ecd app"],"steps":[{"kind":"look","command":"nomad job status import","effect":null},{"kind":"look","command":"nomad alloc status 047ccd8b-ce1a-b5c5-e048-20ac59e21ecd","effect":null},{"kind":"look","command":"nomad alloc logs -stderr -tail 047ccd8b-ce1a-b5c5-e048-20ac59e21ecd app","effect":null}],"url":"http://127.0.0.1:13005/ui/jobs/import@default/","page_url":"http://127.0.0.1:37849/#/incident?occurrence=2574ca8df5d0b71e","folded_into":null,"silenced_by":null,"remediation":null,"incident_id":"2574ca8df5d0b71e"},"members":[{"id":"e794051ed37024f2","rule":"batch_failed","reason":"failed","severity":"warning","namespace":"default","job":"import","summary":"import: its run ended when task app failed after it exited with code 2; no success is known","started_at":"2026-12-29T16:18:15.114Z"}],"members_total":1,"jobs":[{"namespace":"default","id":"import"}],"nodes":["client-0"]}');
INSERT INTO nomad_watchdog.incident_subjects VALUES ('2574ca8df5d0b71e', 3654869718395723832);
INSERT INTO nomad_watchdog.incident_subjects VALUES ('2574ca8df5d0b71e', -7224060618159141030);
INSERT INTO nomad_watchdog.incidents VALUES ('2574ca8df5d0b71e', -7676390254124548123, '', 1798561095114000000, 1798561098310327334, 'gone', 0, 2, 3654869718395723832, 'batch_failed', 'failed', 2499);
INSERT INTO nomad_watchdog.migrations VALUES (1);
INSERT INTO nomad_watchdog.sizes VALUES (-7676390254124548123, 499600, 5592);
INSERT INTO nomad_watchdog.subjects VALUES (-7224060618159141030, 3725850805365263714, 'nomad', '', 'client-0');
INSERT INTO nomad_watchdog.subjects VALUES (3654869718395723832, 3453417831660988729, 'nomad', 'default', 'import');
ALTER TABLE ONLY nomad_watchdog.cutoffs
    ADD CONSTRAINT cutoffs_pkey PRIMARY KEY (cluster_key);
ALTER TABLE ONLY nomad_watchdog.days
    ADD CONSTRAINT days_pkey PRIMARY KEY (day, job, measure);
ALTER TABLE ONLY nomad_watchdog.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nomad_watchdog.incident_data
    ADD CONSTRAINT incident_data_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nomad_watchdog.incident_subjects
    ADD CONSTRAINT incident_subjects_pkey PRIMARY KEY (id, subject);
ALTER TABLE ONLY nomad_watchdog.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nomad_watchdog.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY nomad_watchdog.sizes
    ADD CONSTRAINT sizes_pkey PRIMARY KEY (cluster_key, hour);
ALTER TABLE ONLY nomad_watchdog.subjects
    ADD CONSTRAINT subjects_pkey PRIMARY KEY (subject);
CREATE INDEX days_by_measure ON nomad_watchdog.days USING btree (day, measure, cluster_key, amount, milliseconds);
CREATE INDEX events_by_job ON nomad_watchdog.events USING btree (job, at, id);
CREATE INDEX events_by_node ON nomad_watchdog.events USING btree (node, at, id) WHERE (node <> 0);
CREATE INDEX events_by_time ON nomad_watchdog.events USING btree (at, cluster_key, job, measure, amount, milliseconds);
CREATE INDEX incidents_by_end ON nomad_watchdog.incidents USING btree (ended_at);
CREATE INDEX incidents_by_start ON nomad_watchdog.incidents USING btree (started_at, id);
CREATE INDEX incidents_by_subject ON nomad_watchdog.incident_subjects USING btree (subject, id);
CREATE INDEX subjects_by_name ON nomad_watchdog.subjects USING btree (name_key);
ALTER TABLE ONLY nomad_watchdog.incident_data
    ADD CONSTRAINT incident_data_id_fkey FOREIGN KEY (id) REFERENCES nomad_watchdog.incidents(id) ON DELETE CASCADE;
ALTER TABLE ONLY nomad_watchdog.incident_subjects
    ADD CONSTRAINT incident_subjects_id_fkey FOREIGN KEY (id) REFERENCES nomad_watchdog.incidents(id) ON DELETE CASCADE;
