groups:
  - name: slicewright
    rules:
      - alert: SlicewrightHasNoLeader
        expr: absent(slicewright_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Slicewright replica leads.
          description: Running jobs go on, but none starts or is retried, and no schedule ticks. See the operator's pods and logs.
      - alert: SlicewrightWatchDown
        # Liveness restarts such a replica within a minute, so the gauge is never high for long.
        expr: max(max_over_time(slicewright_dead_watches[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Slicewright keeps losing a watch.
          description: The log and /healthz name the kind. Check the operator's RBAC and the API server.
      - alert: SlicewrightReconcileErrors
        expr: >-
          sum by (controller) (rate(slicewright_reconcile_errors_total[10m]))
          / sum by (controller) (rate(slicewright_reconcile_seconds_count[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the passes over {{ $labels.controller }} fail.
          description: The log has each error after "Could not reconcile".
      - alert: SlicewrightCannotReadGke
        expr: max(slicewright_gke_read_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Slicewright cannot read the cluster from GKE.
          description: Quota for autoscaled pools rests on the last good answer. The log says what to grant or correct.
      - alert: SlicewrightJobsPending
        expr: sum by (reason) (slicewright_jobs{phase="Pending", reason!="BackingOff"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Jobs cannot join a queue ({{ $labels.reason }}).
          description: "`kubectl get ajob -A -o wide` gives the cause and the next step."
      - alert: SlicewrightChipsHeldIdle
        expr: max by (offering) (slicewright_admitted_chips - slicewright_running_chips) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: For an hour, chips of {{ $labels.offering }} have been held by jobs that do not run.
          description: "`kubectl get ajob -A -o wide` says what the Starting jobs wait for."
      - alert: SlicewrightFrequentDisruptions
        expr: sum by (reason) (increase(slicewright_disruptions_total{reason=~"NodeLost|PodRejected"}[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: Nodes keep ending jobs ({{ $labels.reason }}).
          description: The jobs' status.attempts name the nodes.
      - alert: SlicewrightScheduleNotRunning
        expr: sum by (reason) (slicewright_schedules{reason=~"Invalid.*|CreateRefused|MissedSchedule"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A schedule creates no jobs ({{ $labels.reason }}).
          description: "`kubectl get cajob -A -o wide` gives the cause."
      - alert: SlicewrightScheduledJobFailed
        expr: sum(slicewright_schedules{last_result="Failed", reason!="Suspended"}) > 0
        labels: {severity: info}
        annotations:
          summary: The last job of a schedule failed.
          description: "`kubectl get cajob -A` shows which, and its status.lastResult says why."
