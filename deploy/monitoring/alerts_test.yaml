# promtool test rules deploy/monitoring/alerts_test.yaml
# Samples are a minute apart. Each case has a job that should alert, and one that comes close.
rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tokmap", instance="down"}', values: 1 0 0 0}
      - {series: 'up{job="tokmap", instance="blink"}', values: 1 0 1 0}
      - {series: 'up{job="other", instance="down"}', values: 0 0 0 0}
      - {series: 'tokmap_workers{instance="empty"}', values: 2 2 0 0}
      - {series: 'tokmap_workers{instance="blink"}', values: 2 0 2 0}
    alert_rule_test:
      - alertname: TokmapDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: tokmap, instance: down}
            exp_annotations: {summary: down does not answer. The end of its log has the cause.}
      - alertname: TokmapNoWorkers
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: empty}
            exp_annotations: {summary: empty cannot keep a worker running. Check its log and its memory limit.}

  - interval: 1m
    input_series:
      - {series: 'tokmap_requests_total{job="failing", status="200"}', values: 0+980x20}
      - {series: 'tokmap_requests_total{job="failing", status="504"}', values: 0+20x20}
      - {series: 'tokmap_requests_total{job="full", status="200"}', values: 0+700x20}
      - {series: 'tokmap_requests_total{job="full", status="429"}', values: 0+200x20}
      - {series: 'tokmap_requests_total{job="full", status="503"}', values: 0+100x20}
      - {series: 'tokmap_rejections_total{job="full", reason="queue_requests"}', values: 0+200x20}
      - {series: 'tokmap_rejections_total{job="full", reason="queue_timeout"}', values: 0+100x20}
      - {series: 'tokmap_requests_total{job="misnamed", status="404"}', values: 0+1000x20}
      - {series: 'tokmap_requests_total{job="fine", status="200"}', values: 0+895x20}
      - {series: 'tokmap_requests_total{job="fine", status="400"}', values: 0+50x20}
      - {series: 'tokmap_requests_total{job="fine", status="502"}', values: 0+5x20}
      - {series: 'tokmap_requests_total{job="fine", status="503"}', values: 0+50x20}
      - {series: 'tokmap_rejections_total{job="fine", reason="shutting_down"}', values: 0+50x20}
      - {series: 'tokmap_requests_total{job="idle", status="502"}', values: 7+0x20}
    alert_rule_test:
      - {alertname: TokmapErrors, eval_time: 4m, exp_alerts: []}
      - alertname: TokmapErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: failing}
            exp_annotations: {summary: 2% of requests fail in the server. Check its log.}
      - alertname: TokmapOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: full}
            exp_annotations: {summary: 30% of requests find the queue full. Add CPU or replicas.}
      - alertname: TokmapBadRequests
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: misnamed}
            exp_annotations: {summary: 100% of requests get a 4xx. Check the callers' model name and key.}

  - interval: 1m
    input_series:
      - {series: 'tokmap_queue_wait_seconds_bucket{job="slow", le="0.1"}', values: 0+80x20}
      - {series: 'tokmap_queue_wait_seconds_bucket{job="slow", le="0.25"}', values: 0+100x20}
      - {series: 'tokmap_queue_wait_seconds_bucket{job="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'tokmap_queue_wait_seconds_bucket{job="fine", le="0.1"}', values: 0+95x20}
      - {series: 'tokmap_queue_wait_seconds_bucket{job="fine", le="0.25"}', values: 0+100x20}
      - {series: 'tokmap_queue_wait_seconds_bucket{job="fine", le="+Inf"}', values: 0+100x20}
      - {series: 'tokmap_worker_restarts_total{instance="dying", reason="died"}', values: 0+1x20}
      - {series: 'tokmap_worker_restarts_total{instance="once", reason="died"}', values: 9+0x10 10+0x10}
      - {series: 'tokmap_process_start_time_seconds{instance="looping"}', values: 1+0x5 2+0x5 3+0x5 4+0x5}
      - {series: 'tokmap_process_start_time_seconds{instance="once"}', values: 1+0x10 2+0x10}
      - {series: 'tokmap_load_seconds{job="source", model="gpt2", path="fallback"}', values: 2+0x20}
      - {series: 'tokmap_load_seconds{job="image", model="gpt2", path="binary"}', values: 0.002+0x20}
    alert_rule_test:
      - alertname: TokmapQueueing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: slow}
            exp_annotations: {summary: One job in ten waits 175ms for a worker. Add CPU or replicas.}
      - alertname: TokmapWorkersRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: dying, reason: died}
            exp_annotations: {summary: dying keeps replacing workers (died).}
      - alertname: TokmapRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: looping}
            exp_annotations: {summary: looping restarted 3 times in 30 minutes. Check its memory limit.}
      - alertname: TokmapCompiledAtStartUp
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, job: source, model: gpt2}
            exp_annotations: {summary: gpt2 was compiled at start-up. Serve a .tok file to start faster.}

  - interval: 1m
    input_series:
      - {series: 'tokmap_requests_total{job="refusing"}', values: 0+1000x20}
      - {series: 'tokmap_failures_total{job="refusing", model="qwen", reason="template"}', values: 0+20x20}
      - {series: 'tokmap_failures_total{job="refusing", model="qwen", reason="too_long"}', values: 0+5x20}
      - {series: 'tokmap_failures_total{job="refusing", reason="overloaded"}', values: 0+90x20}
      - {series: 'tokmap_model_info{job="split", instance="a", model="qwen", digest="1"}', values: 1+0x20}
      - {series: 'tokmap_model_info{job="split", instance="b", model="qwen", digest="2"}', values: 1+0x20}
      - {series: 'tokmap_model_info{job="rolled", instance="a", model="qwen", digest="1"}', values: 1+0x9 stale}
      - {series: 'tokmap_model_info{job="rolled", instance="b", model="qwen", digest="2"}', values: 1+0x20}
      - {series: 'tokmap_model_info{job="rolled", instance="c", model="qwen", digest="2"}', values: 1+0x20}
      - {series: 'tokmap_last_reload_successful{instance="stuck"}', values: 1+0x9 0+0x10}
      - {series: 'tokmap_last_reload_successful{instance="mended"}', values: 0+0x17 1+0x2}
    alert_rule_test:
      - alertname: TokmapRefusingPrompts
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: refusing, model: qwen, reason: template}
            exp_annotations: {summary: "2% of requests are refused (template). A router then fails them, or routes without ids."}
      - alertname: TokmapReplicasDisagree
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: split, model: qwen}
            exp_annotations: {summary: "Replicas serve 2 versions of qwen, whose ids can differ. Compare their /models."}
      - alertname: TokmapReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: stuck still serves an earlier config or model. Its log has the cause.}

  - interval: 1m
    input_series:
      - {series: 'tokmap_engine_agreement{instance="drifted", model="m", state="differs"}', values: 0+0x34 1+0x5}
      - {series: 'tokmap_engine_agreement{instance="adopting", model="m", state="differs"}', values: 0+0x38 1 1}
      - {series: 'tokmap_engine_agreement{instance="fine", model="m", state="agrees"}', values: 1+0x40}
      - {series: 'tokmap_engine_agreement{instance="never", model="m", state="unchecked"}', values: 1+0x40}
      - {series: 'tokmap_engine_agreement{instance="slow", model="m", state="unchecked"}', values: 1+0x25 0+0x14}
      - {series: 'tokmap_engine_checks_total{instance="lost", model="m", outcome="equal"}', values: 9+0x40}
      - {series: 'tokmap_engine_checks_total{instance="lost", model="m", outcome="unreachable"}', values: 0+6x40}
      - {series: 'tokmap_engine_checks_total{instance="busy", model="m", outcome="equal"}', values: 0+1x40}
      - {series: 'tokmap_engine_checks_total{instance="busy", model="m", outcome="unreachable"}', values: 0+5x40}
      - {series: 'tokmap_connections_shed_total{instance="full", state="new"}', values: 0+5x40}
      - {series: 'tokmap_connections_shed_total{instance="pooled", state="idle"}', values: 0+5x40}
      - {series: 'tokmap_log_lines_dropped_total{instance="unread"}', values: 0+5x40}
      - {series: 'tokmap_log_lines_dropped_total{instance="once"}', values: 0+0x36 90+0x3}
    alert_rule_test:
      - alertname: TokmapEngineDiffers
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: drifted, model: m, state: differs}
            exp_annotations: {summary: "drifted passes m's requests to the engine, whose ids differ. See its /engine."}
      - {alertname: TokmapEngineUnchecked, eval_time: 25m, exp_alerts: []}
      - alertname: TokmapEngineUnchecked
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: never, model: m}
            exp_annotations: {summary: never cannot compare m with its engine. Its /engine has the cause.}
          - exp_labels: {severity: warning, instance: lost, model: m}
            exp_annotations: {summary: lost cannot compare m with its engine. Its /engine has the cause.}
      - alertname: TokmapOutOfConnections
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: full, state: new}
            exp_annotations: {summary: "full turns new connections away. Raise its limit on open files, or add replicas."}
      - alertname: TokmapLosingLogLines
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, instance: unread}
            exp_annotations: {summary: "unread drops lines of its log, which is read too slowly."}
