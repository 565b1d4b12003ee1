groups:
  - name: tokmap
    rules:
      - alert: TokmapDown
        expr: up{job=~".*tokmap.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. The end of its log has the cause."

      - alert: TokmapNoWorkers
        expr: tokmap_workers == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot keep a worker running. Check its log and its memory limit."

      - alert: TokmapErrors
        # A 503 is a rejection, which the next rule covers.
        expr: |
          sum by (namespace, job) (rate(tokmap_requests_total{status=~"5..", status!="503"}[5m]))
            / sum by (namespace, job) (rate(tokmap_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail in the server. Check its log."

      - alert: TokmapOverloaded
        expr: |
          sum by (namespace, job) (rate(tokmap_rejections_total{reason!="shutting_down"}[5m]))
            / sum by (namespace, job) (rate(tokmap_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests find the queue full. Add CPU or replicas."

      - alert: TokmapQueueing
        expr: |
          histogram_quantile(0.9, sum by (namespace, job, le) (rate(tokmap_queue_wait_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One job in ten waits {{ $value | humanizeDuration }} for a worker. Add CPU or replicas."

      - alert: TokmapBadRequests
        expr: |
          sum by (namespace, job) (rate(tokmap_requests_total{status=~"4..", status!="429"}[5m]))
            / sum by (namespace, job) (rate(tokmap_requests_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 4xx. Check the callers' model name and key."

      - alert: TokmapRefusingPrompts
        # llm-d then routes without tokens, which nothing else shows. AIBrix answers its user with 503.
        expr: |
          sum by (namespace, job, model, reason) (
            rate(tokmap_failures_total{reason=~"template|too_long|unsupported_part|unknown_model|engine_differs"}[5m])
          ) / on (namespace, job) group_left sum by (namespace, job) (rate(tokmap_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused ({{ $labels.reason }}). A router then fails them, or routes without ids."

      - alert: TokmapReplicasDisagree
        # The wait outlasts a rollout.
        expr: count by (namespace, job, model) (count by (namespace, job, model, digest) (tokmap_model_info)) > 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Replicas serve {{ $value }} versions of {{ $labels.model }}, whose ids can differ. Compare their /models."

      - alert: TokmapEngineDiffers
        # The wait lets tokmap adopt the settings of an engine that has been restarted.
        expr: tokmap_engine_agreement{state="differs"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} passes {{ $labels.model }}'s requests to the engine, whose ids differ. See its /engine."

      - alert: TokmapEngineUnchecked
        # A state is kept while the engine is away, so the checks count too. The wait outlasts an engine's start.
        expr: |
          sum by (namespace, job, instance, model) (tokmap_engine_agreement{state="unchecked"}) > 0
            or sum by (namespace, job, instance, model) (
              rate(tokmap_engine_checks_total{outcome="unreachable"}[5m])
            ) > 0 unless sum by (namespace, job, instance, model) (
              rate(tokmap_engine_checks_total{outcome=~"equal|different"}[5m])
            ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compare {{ $labels.model }} with its engine. Its /engine has the cause."

      - alert: TokmapOutOfConnections
        # An idle connection that is closed costs its client nothing but a new one.
        expr: rate(tokmap_connections_shed_total{state="new"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns new connections away. Raise its limit on open files, or add replicas."

      - alert: TokmapLosingLogLines
        expr: rate(tokmap_log_lines_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} drops lines of its log, which is read too slowly."

      - alert: TokmapReloadFailed
        expr: tokmap_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still serves an earlier config or model. Its log has the cause."

      - alert: TokmapWorkersRestarting
        expr: increase(tokmap_worker_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps replacing workers ({{ $labels.reason }})."

      - alert: TokmapRestarting
        expr: changes(tokmap_process_start_time_seconds[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes. Check its memory limit."

      - alert: TokmapCompiledAtStartUp
        expr: count by (namespace, job, model) (tokmap_load_seconds{path="fallback"})
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} was compiled at start-up. Serve a .tok file to start faster."
