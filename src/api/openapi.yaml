openapi: 3.1.0
info:
  title: nomad-watchdog
  version: "1"
  description: >-
    The routes that `nomad-watchdog run` serves. Later releases add routes, fields and enum values,
    and remove none. Times are RFC 3339, in UTC. An unknown query parameter is refused. A standby
    passes requests about the cluster on to the leader.
  license: { name: MIT OR Apache-2.0, identifier: MIT OR Apache-2.0 }
servers:
  - url: http://127.0.0.1:9646
# By default reads need a token beyond loopback, except `/metrics`; changes, whenever one is set.
security: [{}, { token: [] }]

paths:
  /:
    get:
      operationId: getPage
      summary: The status page. It holds no data, and needs no token.
      security: []
      responses:
        "200": { description: The page, content: { text/html: {} } }
        "503": { description: The page while no watchdog is known to lead, content: { text/html: {} } }
        default: { $ref: "#/components/responses/Problem" }
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the engine responds, whatever Nomad's state
      security: []
      responses:
        "200": { description: It does, content: { text/plain: {} } }
        default: { $ref: "#/components/responses/Problem" }
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the first listing is in or, on a standby, the lock can be reached
      security: []
      responses:
        "200": { description: It is ready, content: { text/plain: {} } }
        "503":
          description: Why it is not
          content:
            text/plain: {}
            application/json: { schema: { $ref: "#/components/schemas/Problem" } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/copies:
    get:
      operationId: getCopy
      summary: How this copy stands, for the others
      security: []
      responses:
        "200": { description: Its standing, content: { application/json: { schema: { $ref: "#/components/schemas/Copy" } } } }
        default: { $ref: "#/components/responses/Problem" }
    post:
      operationId: checkIn
      summary: A standby makes itself known to the leader
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [url, proofs]
              properties: { url: { type: string }, proofs: { type: string } }
      responses:
        "200": { description: With the copies that it knows, content: { application/json: { schema: { $ref: "#/components/schemas/Copy" } } } }
        default: { $ref: "#/components/responses/Problem" }
  /metrics:
    get:
      operationId: getMetrics
      summary: This process's metrics. A standby answers for itself.
      responses:
        "200": { description: Prometheus text, content: { text/plain: {} } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/openapi.yaml:
    get:
      operationId: getOpenApi
      summary: This description
      security: []
      responses:
        "200": { description: OpenAPI 3.1, content: { application/yaml: {} } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/findings:
    get:
      operationId: listFindings
      summary: The open findings, worst first
      responses:
        "200":
          description: Folded and silenced findings are included
          content: { application/json: { schema: { $ref: "#/components/schemas/Findings" } } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/events:
    get:
      operationId: followEvents
      summary: Findings and status, live
      description: >-
        The first event is `findings`. Then `finding` is one that opened, changed its reason,
        trigger or severity, or resolved; `update` is an open one that changed in any other way;
        and `status` comes at first and then at most once a second, when it has changed. A finding
        can repeat one in the first event. The stream ends when the client falls behind, its
        token is withdrawn or the process stops leading; reconnect, and start again from the first event.
      responses:
        "200":
          description: Server-sent events, each with JSON as its data
          content:
            text/event-stream:
              x-events:
                findings: { $ref: "#/components/schemas/Findings" }
                finding: { $ref: "#/components/schemas/Finding" }
                update: { $ref: "#/components/schemas/Finding" }
                status: { $ref: "#/components/schemas/Status" }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/status:
    get:
      operationId: getStatus
      summary: Rollouts, silences, remediation, what is not judged, and the health of the feed, servers and receivers
      responses:
        "200":
          description: The status
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/jobs:
    get:
      operationId: listJobs
      summary: Jobs with open findings, then those with the latest events. Children are left out.
      parameters:
        - name: search
          in: query
          description: Text that `namespace/job` must contain, in any case
          schema: { type: string }
        - name: limit
          in: query
          description: More than 1,000 counts as 1,000
          schema: { type: integer, minimum: 0, default: 100 }
      responses:
        "200":
          description: The first of the jobs that match
          content: { application/json: { schema: { $ref: "#/components/schemas/Jobs" } } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/job:
    get:
      operationId: explainJob
      summary: A job's timeline, runs, health checks and findings, and why each did or did not alert
      parameters:
        - name: job
          in: query
          required: true
          description: Its ID, or `namespace/ID`. A child stands for its parent.
          schema: { type: string }
        - name: namespace
          in: query
          description: Without it, `default` if that has such a job, else the only one that has
          schema: { type: string }
      responses:
        "200":
          description: The explanation
          content: { application/json: { schema: { $ref: "#/components/schemas/Explanation" } } }
        "404": { $ref: "#/components/responses/Problem", description: No such job is known }
        "409": { $ref: "#/components/responses/Problem", description: Several namespaces have one }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/node:
    get:
      operationId: explainNode
      summary: A node's state, timeline and findings, and why each did or did not alert
      parameters:
        - name: node
          in: query
          required: true
          description: Its name, or 8 or more characters from the start of its ID
          schema: { type: string }
      responses:
        "200":
          description: The explanation
          content: { application/json: { schema: { $ref: "#/components/schemas/NodeExplanation" } } }
        "404": { $ref: "#/components/responses/Problem", description: Neither Nomad nor the history knows it }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/incidents:
    get:
      operationId: listIncidents
      summary: The incidents that overlap a period, open or ended, without those that were merged
      parameters:
        - { $ref: "#/components/parameters/Job" }
        - { $ref: "#/components/parameters/Namespace" }
        - { $ref: "#/components/parameters/Node" }
        - { $ref: "#/components/parameters/Cluster" }
        - { name: state, in: query, schema: { enum: [open, ended] } }
        - name: severity
          in: query
          description: The least
          schema: { $ref: "#/components/schemas/Severity" }
        - { $ref: "#/components/parameters/Since" }
        - { $ref: "#/components/parameters/Until" }
        - { $ref: "#/components/parameters/Limit" }
        - { $ref: "#/components/parameters/Cursor" }
      responses:
        "200":
          description: Newest first
          content:
            application/json:
              schema:
                type: object
                required: [incidents, next]
                properties:
                  incidents: { type: array, items: { $ref: "#/components/schemas/PastIncident" } }
                  next: { $ref: "#/components/schemas/Cursor" }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/incidents/{id}:
    get:
      operationId: getIncident
      summary: One occurrence of an incident, by the `incident_id` of its findings
      parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
      responses:
        "200":
          description: The incident, also if it was merged
          content: { application/json: { schema: { $ref: "#/components/schemas/PastIncident" } } }
        "404": { $ref: "#/components/responses/Problem", description: None with that ID is on record }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/incidents/{id}/ack:
    post:
      operationId: acknowledgeIncident
      summary: Take an incident on, so that nobody is reminded of it until it ends or gets worse
      parameters: [{ $ref: "#/components/parameters/OpenIncident" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [by]
              additionalProperties: false
              properties:
                by: { type: string, minLength: 1, description: At most 200 bytes }
                comment: { $ref: "#/components/schemas/TextOrNull", description: "At most 1,000 bytes" }
      responses:
        "200": { $ref: "#/components/responses/Acknowledged" }
        "404": { $ref: "#/components/responses/Problem", description: No such incident is open }
        default: { $ref: "#/components/responses/Problem" }
    delete:
      operationId: withdrawAcknowledgement
      summary: Take an acknowledgement back, if there is one, and tell the receivers again
      parameters: [{ $ref: "#/components/parameters/OpenIncident" }]
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Author" } } }
      responses:
        "200": { $ref: "#/components/responses/Acknowledged" }
        "404": { $ref: "#/components/responses/Problem", description: No such incident is open }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/timeline:
    get:
      operationId: listEvents
      summary: What happened to a job or on a node, with each event by itself. Give `job` or `node`.
      parameters:
        - { $ref: "#/components/parameters/Job" }
        - { $ref: "#/components/parameters/Namespace" }
        - { $ref: "#/components/parameters/Node" }
        - { $ref: "#/components/parameters/OwnCluster" }
        - { $ref: "#/components/parameters/Since" }
        - { $ref: "#/components/parameters/Until" }
        - { $ref: "#/components/parameters/Limit" }
        - { $ref: "#/components/parameters/Cursor" }
      responses:
        "200":
          description: Newest first
          content:
            application/json:
              schema:
                type: object
                required: [entries, next]
                properties:
                  entries: { type: array, items: { $ref: "#/components/schemas/PastEvent" } }
                  next: { $ref: "#/components/schemas/Cursor" }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/runs:
    get:
      operationId: listRuns
      summary: The batch runs that have ended. Each one's `cause` is its outcome.
      parameters:
        - { $ref: "#/components/parameters/Job" }
        - { $ref: "#/components/parameters/Namespace" }
        - { $ref: "#/components/parameters/OwnCluster" }
        - { $ref: "#/components/parameters/Since" }
        - { $ref: "#/components/parameters/Until" }
        - { $ref: "#/components/parameters/Limit" }
        - { $ref: "#/components/parameters/Cursor" }
      responses:
        "200":
          description: Newest first
          content:
            application/json:
              schema:
                type: object
                required: [runs, next]
                properties:
                  runs: { type: array, items: { $ref: "#/components/schemas/PastEvent" } }
                  next: { $ref: "#/components/schemas/Cursor" }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/report:
    get:
      operationId: getReport
      summary: A period in figures, by default the last 7 days
      parameters:
        - { $ref: "#/components/parameters/Since" }
        - { $ref: "#/components/parameters/Until" }
        - { $ref: "#/components/parameters/Cluster" }
        - { name: format, in: query, schema: { enum: [json, text, markdown, csv], default: json } }
      responses:
        "200":
          description: The report
          content:
            application/json: { schema: { $ref: "#/components/schemas/Report" } }
            text/csv: {}
            text/plain: {}
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/receivers:
    get:
      operationId: listReceivers
      summary: How deliveries are going
      responses:
        "200":
          description: One entry per receiver, or per address of one that has several
          content:
            application/json:
              schema:
                type: object
                required: [receivers]
                properties:
                  receivers: { type: array, items: { $ref: "#/components/schemas/Receiver" } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/silences:
    get:
      operationId: listSilences
      summary: The silences in force and to come, and the open or next window of each maintenance
      responses:
        "200":
          description: By their start
          content:
            application/json:
              schema:
                type: object
                required: [silences]
                properties:
                  silences: { type: array, items: { $ref: "#/components/schemas/Silence" } }
        default: { $ref: "#/components/responses/Problem" }
    post:
      operationId: addSilence
      summary: Keep the findings that match from notifying
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/NewSilence" } } }
      responses:
        "201":
          description: It is saved, and in force unless it starts later
          content: { application/json: { schema: { $ref: "#/components/schemas/AddedSilence" } } }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/silences/{id}:
    delete:
      operationId: expireSilence
      summary: End a silence early, or one window of a maintenance
      parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
      responses:
        "200":
          description: The silence that it ended
          content: { application/json: { schema: { $ref: "#/components/schemas/Silence" } } }
        "404": { $ref: "#/components/responses/Problem", description: No silence has that ID }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/remediation:
    get:
      operationId: getRemediation
      summary: The mode, the kill switch and the audit trail
      responses:
        "200": { $ref: "#/components/responses/Remediation" }
        default: { $ref: "#/components/responses/Problem" }
  /api/v1/remediation/halt:
    post:
      operationId: haltRemediation
      summary: Turn the kill switch on. A body that cannot be read is ignored.
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Author" } } }
      responses:
        "200": { $ref: "#/components/responses/Remediation" }
        default: { $ref: "#/components/responses/Problem" }
    delete:
      operationId: resumeRemediation
      summary: Turn the kill switch off
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Author" } } }
      responses:
        "200": { $ref: "#/components/responses/Remediation" }
        default: { $ref: "#/components/responses/Problem" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "The value of `api.token`, or of `api.read_token` for reads" }

  parameters:
    OpenIncident:
      name: id
      in: path
      required: true
      description: >-
        An incident's ID, also if it was merged into another; the ID of one of its findings; the key
        by which a receiver knows it; or a digest's ID, for all its incidents
      schema: { type: string }
    Job:
      name: job
      in: query
      description: Exactly its ID, or `namespace/ID`
      schema: { type: string }
    Namespace:
      name: namespace
      in: query
      schema: { type: string }
    Node:
      name: node
      in: query
      description: Exactly its name
      schema: { type: string }
    Cluster:
      name: cluster
      in: query
      description: Without it, all that share the history
      schema: { type: string }
    OwnCluster:
      name: cluster
      in: query
      description: Without it, the one that this watchdog watches
      schema: { type: string }
    Since:
      name: since
      in: query
      schema: { $ref: "#/components/schemas/GivenTime" }
    Until:
      name: until
      in: query
      schema: { $ref: "#/components/schemas/GivenTime" }
    Limit:
      name: limit
      in: query
      description: The most on one page
      schema: { type: integer, minimum: 1, maximum: 1000, default: 50 }
    Cursor:
      name: cursor
      in: query
      description: The `next` of the page before
      schema: { type: string }

  responses:
    Problem:
      description: >-
        400, 415, 422: a mistake in the request. 401: the token is missing or wrong. 403: not
        allowed from there, under that host name, or with the read token.
        408, 413: past a limit. 503: no leader is known, it does not answer a standby, it is busy,
        or the history's database is away. 507: a change is in force, but could not be saved.
      content: { application/json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Acknowledged:
      description: The incident as it now stands, or the first ten of a digest's
      content:
        application/json:
          schema:
            type: object
            required: [incidents, incidents_total]
            properties:
              incidents: { type: array, items: { $ref: "#/components/schemas/Finding" } }
              incidents_total: { $ref: "#/components/schemas/Count" }
    Remediation:
      description: Remediation as it now stands
      content: { application/json: { schema: { $ref: "#/components/schemas/Remediation" } } }

  schemas:
    Time: { type: string, format: date-time }
    TimeOrNull: { type: [string, "null"], format: date-time }
    TextOrNull: { type: [string, "null"] }
    Count: { type: integer, minimum: 0 }
    SecondsOrNull: { type: [number, "null"], minimum: 0 }
    GivenTime:
      description: RFC 3339, a date, a span before now, `today` or `yesterday`. Days are by UTC.
      type: string
      examples: ["2026-03-01T22:00:00Z", "2026-03-01", 7d, yesterday]
    Severity: { enum: [info, warning, critical] }
    Resolution: { enum: [recovered, gone, expired, unwatched, null] }
    Problem:
      type: object
      required: [error]
      properties:
        error: { type: string }
    Author:
      description: Who and why, for the record. They are cut to 200 and 1,000 characters.
      type: object
      properties:
        by: { $ref: "#/components/schemas/TextOrNull" }
        comment: { $ref: "#/components/schemas/TextOrNull" }
    Blind:
      description: Null while the watchdog's view of Nomad is current
      type: [object, "null"]
      required: [reason, detail]
      properties:
        reason:
          enum: [unreachable, forbidden, stale, no_leader]
        detail: { type: string }
    Rule:
      type: string
      description: A rule's name. Later releases add more.
      examples: [deployment_stalled, job_degraded]

    Findings:
      type: object
      required: [findings, blind]
      properties:
        findings: { type: array, items: { $ref: "#/components/schemas/Finding" } }
        blind: { $ref: "#/components/schemas/Blind" }
    Finding:
      type: object
      required: [id, state, rule, reason, trigger, severity, cluster, namespace, job, group, task,
        node, allocations, deployment, summary, started_at, resolved_at, resolution, evidence, next_steps, steps,
        url, folded_into, silenced_by, acknowledged_by, acknowledged_at, acknowledged_comment,
        remediation, incident_id, attachments, page_url]
      properties:
        id: { type: string, description: "Follows from the cluster, the rule and the subject" }
        state: { enum: [firing, resolved] }
        rule: { $ref: "#/components/schemas/Rule" }
        reason: { type: string }
        trigger: { enum: [scale, job_update, agent_restart, null] }
        severity: { $ref: "#/components/schemas/Severity" }
        cluster: { type: string }
        namespace: { $ref: "#/components/schemas/TextOrNull" }
        job: { $ref: "#/components/schemas/TextOrNull" }
        group: { $ref: "#/components/schemas/TextOrNull" }
        task: { $ref: "#/components/schemas/TextOrNull" }
        node: { $ref: "#/components/schemas/TextOrNull" }
        allocations:
          { type: array, items: { type: string }, description: The IDs of those that the evidence names }
        deployment: { $ref: "#/components/schemas/TextOrNull", description: Its ID }
        summary: { type: string }
        started_at: { $ref: "#/components/schemas/Time" }
        resolved_at: { $ref: "#/components/schemas/TimeOrNull" }
        resolution: { $ref: "#/components/schemas/Resolution" }
        meta:
          type: object
          additionalProperties: { type: string }
          description: The job's meta, for the keys in evidence.job_meta
        evidence: { type: array, items: { type: string } }
        next_steps: { type: array, items: { type: string }, description: The commands of steps }
        steps:
          type: array
          description: In order. Those that mend make up one way out.
          items:
            type: object
            required: [kind, command, effect]
            properties:
              kind: { enum: [look, mend] }
              command: { type: string, description: For a shell }
              effect:
                $ref: "#/components/schemas/TextOrNull"
                description: What one that mends will do
        url: { type: string, description: Into Nomad's UI }
        folded_into:
          $ref: "#/components/schemas/TextOrNull"
          description: The ID of the finding that speaks for this one in notifications
        silenced_by: { $ref: "#/components/schemas/TextOrNull", description: A silence's ID }
        acknowledged_by: { $ref: "#/components/schemas/TextOrNull", description: Who has taken its incident on }
        acknowledged_at: { $ref: "#/components/schemas/TimeOrNull" }
        acknowledged_comment: { $ref: "#/components/schemas/TextOrNull" }
        remediation:
          description: The last decision about mending it
          oneOf: [{ $ref: "#/components/schemas/Decision" }, { type: "null" }]
        incident_id:
          $ref: "#/components/schemas/TextOrNull"
          description: Of the incident that it is part of, which gets another each time that it opens
        attachments: { type: array, items: { $ref: "#/components/schemas/Attachment" } }
        page_url:
          $ref: "#/components/schemas/TextOrNull"
          description: Its incident's lasting address on the status page
    Attachment:
      description: The end of a log, or a check's output
      type: object
      required: [kind, allocation, task, title, text]
      properties:
        kind: { enum: [log, check] }
        allocation: { type: string, description: Its ID }
        task: { $ref: "#/components/schemas/TextOrNull" }
        title: { type: string, examples: [stderr of task app in allocation 3f2a9c1b] }
        text: { type: string, description: Redacted }

    Status:
      type: object
      required: [version, now, blind, impairments, unjudged, servers, feed, cluster, counts, rollouts,
        rollouts_total, silences, receivers, remediation, standbys]
      properties:
        version: { type: string }
        now: { $ref: "#/components/schemas/Time" }
        blind: { $ref: "#/components/schemas/Blind" }
        impairments: { type: array, items: { type: string }, description: "Reasons of watchdog_impaired, from the first failure" }
        standbys: { type: array, items: { type: string }, description: "The URLs of up to 32 that have checked in with the leader" }
        unjudged:
          description: What rules cannot judge, so that the absence of their findings proves nothing
          type: array
          items:
            type: object
            required: [rule, detail]
            properties:
              rule: { $ref: "#/components/schemas/Rule" }
              detail:
                type: string
                description: What is not judged, and why
                examples: ["the servers' health is not judged: the token lacks operator:read"]
        servers:
          description: Null while their health is not known, as without `operator:read`
          type: [object, "null"]
          required: [healthy, unhealthy, failure_tolerance]
          properties:
            healthy: { $ref: "#/components/schemas/Count" }
            unhealthy: { $ref: "#/components/schemas/Count" }
            failure_tolerance:
              $ref: "#/components/schemas/Count"
              description: How many more can fail without the loss of quorum
        feed:
          type: object
          required: [index, events, reconnects, gaps, relists, malformed, last_frame_at,
            last_relist_at]
          properties:
            index: { $ref: "#/components/schemas/Count" }
            events: { $ref: "#/components/schemas/Count" }
            reconnects: { $ref: "#/components/schemas/Count" }
            gaps: { $ref: "#/components/schemas/Count" }
            relists: { $ref: "#/components/schemas/Count" }
            malformed: { $ref: "#/components/schemas/Count" }
            last_frame_at: { $ref: "#/components/schemas/TimeOrNull" }
            last_relist_at: { $ref: "#/components/schemas/TimeOrNull" }
        cluster: { type: string }
        counts:
          type: object
          required: [jobs, allocations, nodes]
          properties:
            jobs: { $ref: "#/components/schemas/Count", description: Without children }
            allocations: { $ref: "#/components/schemas/Count", description: Pending or running }
            nodes: { $ref: "#/components/schemas/Count" }
        rollouts:
          description: Active deployments, oldest first
          type: array
          maxItems: 200
          items: { $ref: "#/components/schemas/Rollout" }
        rollouts_total: { $ref: "#/components/schemas/Count" }
        silences: { type: array, items: { $ref: "#/components/schemas/Silence" } }
        receivers: { type: array, items: { $ref: "#/components/schemas/Receiver" } }
        remediation: { $ref: "#/components/schemas/Remediation" }
    Rollout:
      type: object
      required: [namespace, job, id, job_version, status, started_at, moved_at, url, groups]
      properties:
        namespace: { type: string }
        job: { type: string }
        id: { type: string }
        job_version: { $ref: "#/components/schemas/Count" }
        status: { enum: [running, paused, blocked] }
        started_at: { $ref: "#/components/schemas/Time" }
        moved_at: { $ref: "#/components/schemas/Time" }
        url: { type: string }
        groups:
          type: array
          items:
            type: object
            required: [name, desired, placed, healthy, unhealthy, desired_canaries,
              healthy_canaries, promoted, progress_deadline_at]
            properties:
              name: { type: string }
              desired: { $ref: "#/components/schemas/Count" }
              placed: { $ref: "#/components/schemas/Count" }
              healthy: { $ref: "#/components/schemas/Count" }
              unhealthy: { $ref: "#/components/schemas/Count" }
              desired_canaries: { $ref: "#/components/schemas/Count" }
              healthy_canaries: { $ref: "#/components/schemas/Count" }
              promoted: { type: boolean }
              progress_deadline_at: { $ref: "#/components/schemas/TimeOrNull" }
    Receiver:
      type: object
      required: [name, owed, delivered, refused, retried, changes_dropped, is_failing,
        last_delivered_at, last_error, last_error_at]
      properties:
        name: { type: string }
        owed: { $ref: "#/components/schemas/Count", description: Incidents with news to send }
        delivered: { $ref: "#/components/schemas/Count" }
        refused: { $ref: "#/components/schemas/Count" }
        retried: { $ref: "#/components/schemas/Count" }
        changes_dropped: { $ref: "#/components/schemas/Count" }
        is_failing: { type: boolean, description: Its last message did not get through }
        last_delivered_at: { $ref: "#/components/schemas/TimeOrNull" }
        last_error: { $ref: "#/components/schemas/TextOrNull" }
        last_error_at: { $ref: "#/components/schemas/TimeOrNull" }

    Jobs:
      type: object
      required: [jobs, total]
      properties:
        jobs:
          type: array
          items:
            type: object
            required: [namespace, job, findings, last_event_at]
            properties:
              namespace: { type: string }
              job: { type: string }
              findings: { $ref: "#/components/schemas/Count", description: Open ones }
              last_event_at: { $ref: "#/components/schemas/TimeOrNull" }
        total: { $ref: "#/components/schemas/Count", description: All that match }
    Explanation:
      type: object
      required: [namespace, job, url, exists, kind, version, stopped, logs, watched_since, timeline,
        timeline_dropped, restarts, runs, checks, findings, pending, blind]
      properties:
        namespace: { type: string }
        job: { type: string }
        url: { type: string }
        exists: { type: boolean, description: False once it is purged and only the history knows it }
        kind: { enum: [service, system, batch, sysbatch, null] }
        version: { type: [integer, "null"] }
        stopped: { type: boolean }
        logs:
          $ref: "#/components/schemas/TextOrNull"
          description: Why logs are not attached to its findings, and how to switch that on
        watched_since: { $ref: "#/components/schemas/Time" }
        timeline:
          description: Oldest first
          type: array
          items: { $ref: "#/components/schemas/TimelineEntry" }
        timeline_dropped: { $ref: "#/components/schemas/Count" }
        restarts:
          description: By cause, since `watched_since`
          type: object
          additionalProperties: { $ref: "#/components/schemas/Count" }
        runs:
          description: Of a batch or sysbatch job, with its children's. Null for other jobs.
          type: [object, "null"]
          required: [outcomes, last_success_at, last_duration_seconds, next_launch_at]
          properties:
            outcomes:
              description: Runs that ended while this process watched. A sysbatch run counts once per node.
              type: object
              required: [succeeded, failed, timed_out, interrupted, stopped]
              properties:
                succeeded: { $ref: "#/components/schemas/Count" }
                failed: { $ref: "#/components/schemas/Count" }
                timed_out: { $ref: "#/components/schemas/Count" }
                interrupted: { $ref: "#/components/schemas/Count" }
                stopped: { $ref: "#/components/schemas/Count" }
            last_success_at: { $ref: "#/components/schemas/TimeOrNull" }
            last_duration_seconds:
              description: Of the last run that ended, from its first placement
              type: [number, "null"]
              minimum: 0
            next_launch_at: { $ref: "#/components/schemas/TimeOrNull", description: Of a periodic job }
        checks:
          description: The running allocations of each group that declares health checks
          type: array
          items:
            type: object
            required: [group, passing, failing, unknown]
            properties:
              group: { type: string }
              passing: { $ref: "#/components/schemas/Count" }
              failing: { $ref: "#/components/schemas/Count" }
              unknown: { $ref: "#/components/schemas/Count" }
        findings: { $ref: "#/components/schemas/ExplainedFindings" }
        pending:
          description: Why rules say nothing so far
          type: array
          items:
            type: object
            required: [rule, summary, fires_at]
            properties:
              rule: { $ref: "#/components/schemas/Rule" }
              summary: { type: string }
              fires_at: { $ref: "#/components/schemas/TimeOrNull", description: If nothing changes }
        blind: { $ref: "#/components/schemas/Blind" }
    ExplainedFindings:
      description: The open ones, worst first
      type: array
      items:
        type: object
        required: [finding, notifications]
        properties:
          finding: { $ref: "#/components/schemas/Finding" }
          notifications: { type: array, items: { $ref: "#/components/schemas/NotificationStatus" } }
    EntryKind:
      description: A `failure` is a crash that Nomad did not retry
      enum: [version, scale, stop, deployment, restart, failure, replacement, run, node, finding,
        notification, acknowledgement, remediation]
    TimelineEntry:
      description: One event, or a run of like ones from `at` to `last_at`
      type: object
      required: [at, last_at, count, kind, cause, group, task, summary]
      properties:
        at: { $ref: "#/components/schemas/Time" }
        last_at: { $ref: "#/components/schemas/Time" }
        count: { $ref: "#/components/schemas/Count" }
        kind: { $ref: "#/components/schemas/EntryKind" }
        cause:
          $ref: "#/components/schemas/TextOrNull"
          description: >-
            A restart's or replacement's cause; a deployment's status, or `promoted`; a finding's
            state, or `below_threshold`; a run's, a notification's or a decision's outcome;
            an acknowledgement's `acknowledged`, `withdrawn`, `worsened` or `merged`
        group: { $ref: "#/components/schemas/TextOrNull" }
        task: { $ref: "#/components/schemas/TextOrNull" }
        summary: { type: string }
    NodeExplanation:
      description: Its state is null if only the history knows it
      type: object
      required: [node, id, url, status, eligible, draining, pool, allocations, findings, timeline,
        blind]
      properties:
        node: { type: string }
        id: { $ref: "#/components/schemas/TextOrNull" }
        url: { $ref: "#/components/schemas/TextOrNull", description: Into Nomad's UI }
        status: { enum: [initializing, ready, disconnected, down, null] }
        eligible: { type: [boolean, "null"] }
        draining: { type: [boolean, "null"] }
        pool: { $ref: "#/components/schemas/TextOrNull" }
        allocations: { $ref: "#/components/schemas/Count" }
        findings: { $ref: "#/components/schemas/ExplainedFindings" }
        timeline:
          description: Oldest first
          type: array
          items: { $ref: "#/components/schemas/TimelineEntry" }
        blind: { $ref: "#/components/schemas/Blind" }

    Cursor:
      description: The `cursor` that gives the next page. Null on the last.
      type: [string, "null"]
    PastEvent:
      description: An entry in the timeline of a job, of a node, or of both
      type: object
      required: [id, cluster, namespace, job, node, at, last_at, count, kind, cause, group, task,
        summary, child, duration_seconds, incident_id]
      properties:
        id: { type: string, description: The same for every process that sees it }
        cluster: { type: string }
        namespace: { $ref: "#/components/schemas/TextOrNull" }
        job: { $ref: "#/components/schemas/TextOrNull", description: A child appears as its parent }
        node: { $ref: "#/components/schemas/TextOrNull" }
        at: { $ref: "#/components/schemas/Time" }
        last_at: { $ref: "#/components/schemas/Time" }
        count: { $ref: "#/components/schemas/Count" }
        kind: { $ref: "#/components/schemas/EntryKind" }
        cause: { $ref: "#/components/schemas/TextOrNull", description: As in a TimelineEntry }
        group: { $ref: "#/components/schemas/TextOrNull" }
        task: { $ref: "#/components/schemas/TextOrNull" }
        summary: { type: string }
        child:
          $ref: "#/components/schemas/TextOrNull"
          description: For a run of a periodic or parameterized job
        duration_seconds:
          $ref: "#/components/schemas/SecondsOrNull"
          description: For the end of a run or of a deployment
        incident_id: { $ref: "#/components/schemas/TextOrNull" }
    PastIncident:
      description: One occurrence of an incident, open or ended
      type: object
      required: [id, cluster, shard, started_at, ended_at, resolution, merged_into, severity,
        finding, members, members_total, jobs, nodes, acknowledgements]
      properties:
        id: { type: string }
        cluster: { type: string }
        shard: { $ref: "#/components/schemas/TextOrNull" }
        started_at: { $ref: "#/components/schemas/Time" }
        ended_at: { $ref: "#/components/schemas/TimeOrNull" }
        resolution:
          $ref: "#/components/schemas/Resolution"
          description: Null while it is open, and if it was merged
        merged_into:
          $ref: "#/components/schemas/TextOrNull"
          description: The incident that took its findings in
        severity: { $ref: "#/components/schemas/Severity", description: The worst that it has been }
        finding: { $ref: "#/components/schemas/Finding", description: As it read at its worst }
        members:
          description: Up to 50 of the findings that have been part of it, the leading one included
          type: array
          items: { $ref: "#/components/schemas/PastFinding" }
        members_total: { $ref: "#/components/schemas/Count", description: The most that it had at once }
        jobs:
          type: array
          items:
            type: object
            required: [namespace, id]
            properties: { namespace: { type: string }, id: { type: string } }
        nodes: { type: array, items: { type: string } }
        acknowledgements:
          description: The last 20, oldest first. `finding` has the one in force, or that it ended with.
          type: array
          items:
            type: object
            required: [by, at, comment]
            properties:
              by: { type: string }
              at: { $ref: "#/components/schemas/Time" }
              comment: { $ref: "#/components/schemas/TextOrNull" }
    PastFinding:
      type: object
      required: [id, rule, reason, severity, namespace, job, summary, started_at]
      properties:
        id: { type: string }
        rule: { $ref: "#/components/schemas/Rule" }
        reason: { type: string }
        severity: { $ref: "#/components/schemas/Severity" }
        namespace: { $ref: "#/components/schemas/TextOrNull" }
        job: { $ref: "#/components/schemas/TextOrNull" }
        summary: { type: string }
        started_at: { $ref: "#/components/schemas/Time" }
    Report:
      type: object
      required: [since, until, clusters, total, time_to_recover, causes, jobs, flakiest, days]
      properties:
        since: { $ref: "#/components/schemas/Time" }
        until: { $ref: "#/components/schemas/Time" }
        clusters: { type: array, items: { type: string } }
        total: { $ref: "#/components/schemas/Figures" }
        time_to_recover:
          description: Of the incidents that recovered. Null if none did.
          type: [object, "null"]
          required: [incidents, median_seconds, p90_seconds, longest_seconds]
          properties:
            incidents: { $ref: "#/components/schemas/Count" }
            median_seconds: { type: number, minimum: 0 }
            p90_seconds: { type: number, minimum: 0 }
            longest_seconds: { type: number, minimum: 0 }
        causes:
          description: The commonest first
          type: array
          items:
            type: object
            required: [rule, reason, incidents]
            properties:
              rule: { $ref: "#/components/schemas/Rule" }
              reason: { type: string }
              incidents: { $ref: "#/components/schemas/Count" }
        jobs:
          description: Every job of which there is anything to count, those with the most incidents first
          type: array
          items: { $ref: "#/components/schemas/JobFigures" }
        flakiest:
          description: The ten jobs with the most crashes
          type: array
          items: { $ref: "#/components/schemas/JobFigures" }
        days:
          description: By UTC, without the days on which nothing happened
          type: array
          items: { $ref: "#/components/schemas/DayFigures" }
    Figures:
      type: object
      required: [incidents, critical_incidents, open_incidents, crashes, restarts, deployments,
        failed_deployments, deployment_failure_rate, mean_deployment_seconds, runs, failed_runs,
        mean_run_seconds]
      properties:
        incidents:
          $ref: "#/components/schemas/Count"
          description: Those that began in the period, and were not merged into another
        critical_incidents: { $ref: "#/components/schemas/Count" }
        open_incidents: { $ref: "#/components/schemas/Count" }
        crashes:
          $ref: "#/components/schemas/Count"
          description: Failures of tasks, whether Nomad restarted them or not
        restarts: { $ref: "#/components/schemas/Count", description: For any cause but an operator }
        deployments: { $ref: "#/components/schemas/Count", description: Those that succeeded or failed }
        failed_deployments: { $ref: "#/components/schemas/Count" }
        deployment_failure_rate: { type: [number, "null"], minimum: 0, maximum: 1 }
        mean_deployment_seconds: { $ref: "#/components/schemas/SecondsOrNull" }
        runs: { $ref: "#/components/schemas/Count", description: Those that a person did not stop }
        failed_runs: { $ref: "#/components/schemas/Count" }
        mean_run_seconds: { $ref: "#/components/schemas/SecondsOrNull" }
    JobFigures:
      description: The Figures of one job
      type: object
      required: [cluster, namespace, job, incidents, critical_incidents, open_incidents, crashes,
        restarts, deployments, failed_deployments, deployment_failure_rate, mean_deployment_seconds,
        runs, failed_runs, mean_run_seconds]
      properties:
        cluster: { type: string }
        namespace: { type: string }
        job: { type: string }
        incidents: { $ref: "#/components/schemas/Count" }
        critical_incidents: { $ref: "#/components/schemas/Count" }
        open_incidents: { $ref: "#/components/schemas/Count" }
        crashes: { $ref: "#/components/schemas/Count" }
        restarts: { $ref: "#/components/schemas/Count" }
        deployments: { $ref: "#/components/schemas/Count" }
        failed_deployments: { $ref: "#/components/schemas/Count" }
        deployment_failure_rate: { type: [number, "null"], minimum: 0, maximum: 1 }
        mean_deployment_seconds: { $ref: "#/components/schemas/SecondsOrNull" }
        runs: { $ref: "#/components/schemas/Count" }
        failed_runs: { $ref: "#/components/schemas/Count" }
        mean_run_seconds: { $ref: "#/components/schemas/SecondsOrNull" }
    DayFigures:
      description: The Figures of one day
      type: object
      required: [starts_at, incidents, critical_incidents, open_incidents, crashes, restarts,
        deployments, failed_deployments, deployment_failure_rate, mean_deployment_seconds, runs,
        failed_runs, mean_run_seconds]
      properties:
        starts_at: { $ref: "#/components/schemas/Time" }
        incidents: { $ref: "#/components/schemas/Count" }
        critical_incidents: { $ref: "#/components/schemas/Count" }
        open_incidents: { $ref: "#/components/schemas/Count" }
        crashes: { $ref: "#/components/schemas/Count" }
        restarts: { $ref: "#/components/schemas/Count" }
        deployments: { $ref: "#/components/schemas/Count" }
        failed_deployments: { $ref: "#/components/schemas/Count" }
        deployment_failure_rate: { type: [number, "null"], minimum: 0, maximum: 1 }
        mean_deployment_seconds: { $ref: "#/components/schemas/SecondsOrNull" }
        runs: { $ref: "#/components/schemas/Count" }
        failed_runs: { $ref: "#/components/schemas/Count" }
        mean_run_seconds: { $ref: "#/components/schemas/SecondsOrNull" }

    Copy:
      type: object
      required: [group, standing, copies]
      properties:
        group: { type: string, description: The same for all copies of one cluster and shard }
        standing: { enum: [cut_off, stands_by, leads, sees] }
        copies: { type: array, items: { type: string } }
    NotificationStatus:
      description: Why a finding did or did not reach a receiver
      type: object
      required: [receiver, outcome, summary]
      properties:
        receiver: { $ref: "#/components/schemas/TextOrNull", description: Null for all of them }
        outcome:
          enum: [sent, waiting, failing, refused, digested, too_brief, folded, silenced, not_routed,
            routed_nowhere]
        summary: { type: string }

    Patterns:
      description: In which `*` stands for any text and `?` for one character
      oneOf: [{ type: string }, { type: array, minItems: 1, items: { type: string } }]
    Matchers:
      description: A finding must match all that are given
      type: object
      minProperties: 1
      propertyNames: { enum: [id, rule, reason, severity, namespace, job, group, task, node] }
      additionalProperties: { $ref: "#/components/schemas/Patterns" }
    NewSilence:
      type: object
      required: [matchers, comment]
      anyOf: [{ required: [duration] }, { required: [ends_at] }, { required: [until_resolved] }]
      additionalProperties: false
      properties:
        matchers: { $ref: "#/components/schemas/Matchers" }
        starts_at: { $ref: "#/components/schemas/TimeOrNull", description: By default now }
        duration:
          description: From its start, up to 3650d. Give this or `ends_at`, not both.
          type: [string, "null"]
          examples: [90m, 3d]
        ends_at: { $ref: "#/components/schemas/TimeOrNull" }
        until_resolved:
          description: It ends with its incident. The only matcher is `id`, an open incident's or finding's.
          type: boolean
        comment: { type: string, minLength: 1, description: "At most 1,000 bytes" }
        created_by: { $ref: "#/components/schemas/TextOrNull", description: At most 200 bytes }
    SilencedIncident:
      description: For a silence on one ID, its open incident, or else the one that it was made for
      type: [object, "null"]
      required: [id, summary, page_url]
      properties:
        id: { type: string }
        summary: { type: string }
        page_url: { $ref: "#/components/schemas/TextOrNull" }
    Silence:
      type: object
      required: [id, matchers, comment, created_by, starts_at, ends_at, until_resolved, incident,
        state, maintenance, findings_total]
      properties:
        id: { type: string }
        matchers: { $ref: "#/components/schemas/Matchers" }
        comment: { type: string }
        created_by: { $ref: "#/components/schemas/TextOrNull" }
        starts_at: { $ref: "#/components/schemas/Time" }
        ends_at: { $ref: "#/components/schemas/TimeOrNull", description: Null only with `until_resolved` }
        until_resolved: { type: boolean, description: It ends with its incident }
        incident: { $ref: "#/components/schemas/SilencedIncident" }
        state: { enum: [active, pending] }
        maintenance: { type: boolean, description: It is one window of a recurring maintenance }
        findings_total:
          $ref: "#/components/schemas/Count"
          description: The open findings that it covers or will, whether or not another does too
    AddedSilence:
      type: object
      required: [id, matchers, comment, created_by, starts_at, ends_at, until_resolved, incident,
        state, maintenance, findings_total, matches]
      properties:
        id: { type: string }
        matchers: { $ref: "#/components/schemas/Matchers" }
        comment: { type: string }
        created_by: { $ref: "#/components/schemas/TextOrNull" }
        starts_at: { $ref: "#/components/schemas/Time" }
        ends_at: { $ref: "#/components/schemas/TimeOrNull", description: Null only with `until_resolved` }
        until_resolved: { type: boolean, description: It ends with its incident }
        incident: { $ref: "#/components/schemas/SilencedIncident" }
        state: { enum: [active, pending] }
        maintenance: { type: boolean, description: It is one window of a recurring maintenance }
        findings_total:
          $ref: "#/components/schemas/Count"
          description: The open findings that it covers or will, whether or not another does too
        matches:
          description: What it matches as it begins
          type: object
          required: [findings, findings_total, jobs_total]
          properties:
            findings:
              description: The ten worst
              type: array
              items:
                type: object
                required: [id, label, summary]
                properties:
                  id: { type: string }
                  label: { type: string, examples: [job_degraded/none_running] }
                  summary: { type: string }
            findings_total: { $ref: "#/components/schemas/Count" }
            jobs_total:
              description: Null if it names no job or namespace, or before the first listing
              type: [integer, "null"]

    Remediation:
      type: object
      required: [mode, halt, trail]
      properties:
        mode: { enum: ["off", dry_run, enforce] }
        halt:
          description: Null while the kill switch is off
          type: [object, "null"]
          required: [at, by, comment]
          properties:
            at: { $ref: "#/components/schemas/Time" }
            by: { $ref: "#/components/schemas/TextOrNull" }
            comment: { $ref: "#/components/schemas/TextOrNull" }
        trail:
          description: Oldest first
          type: array
          items:
            oneOf: [{ $ref: "#/components/schemas/Decision" }, { $ref: "#/components/schemas/KillSwitchEntry" }]
    KillSwitchEntry:
      description: A halt or a resume
      type: object
      required: [at, finding, namespace, job, node, action, outcome, summary, by, comment]
      properties:
        at: { $ref: "#/components/schemas/Time" }
        finding: { type: "null" }
        namespace: { type: "null" }
        job: { type: "null" }
        node: { type: "null" }
        action: { const: kill_switch }
        outcome: { enum: [halted, resumed] }
        summary: { type: string }
        by: { $ref: "#/components/schemas/TextOrNull" }
        comment: { $ref: "#/components/schemas/TextOrNull" }
    Decision:
      type: object
      required: [at, finding, namespace, job, node, action, outcome, summary]
      properties:
        at: { $ref: "#/components/schemas/Time" }
        finding: { type: string }
        namespace: { $ref: "#/components/schemas/TextOrNull" }
        job: { $ref: "#/components/schemas/TextOrNull" }
        node: { $ref: "#/components/schemas/TextOrNull" }
        action:
          enum: [replace_canary, fail_deployment, promote, restore_count, fail_unplaced,
            make_eligible]
        outcome:
          enum: [planned, refused, dry_run, attempted, abandoned, helped, failed]
        summary: { type: string }
