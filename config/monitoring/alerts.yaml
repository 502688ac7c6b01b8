# Prometheus rules. With the Prometheus Operator, they are the `spec` of a PrometheusRule.
groups:
  - name: lbc
    rules:
      - alert: LbcNoLeader
        expr: absent(leader_election_master_status{name="aws-load-balancer-controller-leader"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica leads, so targets do not follow their pods."}
      - alert: LbcAccessDenied
        expr: sum by (service, operation) (increase(aws_api_call_permission_errors_total[15m])) > 0
        labels: {severity: critical}
        annotations: {summary: "IAM denies {{ $labels.operation }}."}
      - alert: LbcUnexpectedErrors
        expr: sum(increase(awslbc_unexpected_errors_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "The controller met an error that no code expected. Its log names the object."}
      - alert: LbcObjectFailing
        expr: awslbc_object_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.kind }} {{ $labels.name }} is not applied. Run lbc explain on it."}
      - alert: LbcTakeoverHeld
        expr: awslbc_takeover_held_changes > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.stack }} is left as another controller deployed it. Run lbc plan --live."}
      - alert: LbcBackendUnhealthy
        expr: awslbc_backend_unhealthy > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.service }} has no healthy target. Run lbc explain."}
      - alert: LbcPaused
        expr: awslbc_paused_seconds > 86400
        labels: {severity: info}
        annotations: {summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has been paused for a day."}
      - alert: LbcCertificateExpiring
        expr: awslbc_certificate_expiry_seconds < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.certificate }} of {{ $labels.stack }} expires within a week."}
      - alert: LbcSlowRegistration
        expr: histogram_quantile(0.9, sum by (le) (rate(awslbc_pod_ready_to_registered_seconds_bucket[10m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Ready pods wait more than 10 s to be registered."}
      - alert: LbcThrottled
        expr: sum(rate(aws_api_call_throttled_errors_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "AWS keeps throttling. Something else uses the account's rate limits."}
      - alert: LbcNearQuota
        expr: awslbc_quota_usage_ratio >= 0.9
        for: 1h
        labels: {severity: info}
        annotations: {summary: "{{ $labels.stack }} is near AWS's default quota of {{ $labels.quota }}."}
      - alert: LbcDrift
        expr: sum(increase(awslbc_drift_repairs_total[1h])) > 3
        labels: {severity: info}
        annotations: {summary: "Something else keeps changing the load balancers."}
      - alert: LbcOrphans
        expr: awslbc_orphaned_stacks > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "Load balancers have lost their object. lbc doctor lists them."}
