# Example alert rules. They expect the coordinator to be scraped as the job "meterwatch".
groups:
  - name: meterwatch
    rules:
      - alert: MeterwatchCoordinatorDown
        expr: up{job="meterwatch"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer. Gateways keep their incidents until it does.

      - alert: MeterwatchSensorBlind
        expr: meterwatch_sensor_alert{kind=~"silent|no_packets"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gateway }} sees nothing: {{ $labels.kind }}"

      - alert: MeterwatchSensorDegraded
        expr: meterwatch_sensor_alert{kind!~"silent|no_packets"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gateway }} is degraded: {{ $labels.kind }}"

      - alert: MeterwatchCriticalIncidentWaiting
        expr: meterwatch_new_incidents{severity="critical"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Nobody has taken up {{ $value }} critical incidents."

      - alert: MeterwatchRoundsFailing
        expr: delta(meterwatch_rounds{status="failed"}[1d]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Three or more rounds have failed in a day.

      - alert: MeterwatchCertificateEnding
        expr: meterwatch_gateway_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gateway }} has not renewed its certificate."

      - alert: MeterwatchFeedLosingLines
        expr: increase(meterwatch_feed_lines_total{outcome!="sent"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The feed {{ $labels.feed }} is losing alerts."

  # For a gateway that runs alone, scraped at its `metrics_port`.
  - name: meterwatch-agent
    rules:
      - alert: MeterwatchAgentSeesNothing
        expr: increase(meterwatch_agent_packets_total[10m]) == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has seen no packet for ten minutes."

      - alert: MeterwatchAgentDropping
        expr: meterwatch_agent_dropped_share > 0.01
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops packets."
