# Only faults in countermon's own accounting are critical: route those alone to a pager.
# docs/alerts.md says what to do about each alert.
#
# The two joins after an interface's condition add its guest's key and name, if it has a guest.
groups:
  - name: countermon-accounting
    rules:
      - alert: CountermonWrapsLost
        expr: |
          (
            increase(countermon_receive_probably_missed_bytes_total[10m])
            + increase(countermon_transmit_probably_missed_bytes_total[10m]) > 0
          )
          * on (job, instance, source, target, device) group_left (guest) countermon_interface_info
          * on (job, instance, target, guest) group_left (name) (
            countermon_guest_info
            or on (job, instance, target, guest)
            group by (job, instance, target, guest) (countermon_interface_info)
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ with or $labels.name $labels.guest }}Guest {{ . }}, {{ end }}{{ $labels.device }} on
            {{ if eq $labels.target "local" }}{{ $labels.instance }}{{ else }}{{ $labels.target }}{{ end }}:
            wraps were lost between polls.
          description: About {{ $value | humanize }}B of the last 10 minutes are missing from the totals.

      - alert: CountermonDown
        expr: up{job="countermon"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: countermon on {{ $labels.instance }} cannot be scraped.

      - alert: CountermonSourceDown
        expr: countermon_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: countermon on {{ $labels.instance }} cannot poll {{ $labels.target }}.

      # The two hosts' clocks are compared only where polls are too rare to do without.
      - alert: CountermonPollsStalled
        expr: |
          changes(countermon_last_poll_timestamp_seconds[3m]) == 0
          and countermon_source_up == 1
          and (
            countermon_poll_interval_seconds <= 60
            or time() - countermon_last_poll_timestamp_seconds > 2 * countermon_poll_interval_seconds
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: countermon on {{ $labels.instance }} has stopped polling {{ $labels.target }}.

      - alert: CountermonStoreFailing
        expr: countermon_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: countermon on {{ $labels.instance }} cannot write its store.

  - name: countermon-advice
    rules:
      # Not increase(), which would miss what the daemon finds before its first scrape.
      - alert: CountermonStoreIncident
        expr: |
          (
            countermon_store_failures_total > 0
            unless countermon_store_failures_total == countermon_store_failures_total offset 1h
            or countermon_clock_steps_total > 0
            unless countermon_clock_steps_total == countermon_clock_steps_total offset 1h
          ) and on (job, instance) countermon_store_up == 1
        labels: {severity: warning}
        annotations:
          summary: The store or the clock of {{ $labels.instance }} failed within the last hour.

      - alert: CountermonNearWrapLimit
        expr: |
          (countermon_wrap_risk_ratio >= 0.5)
          * on (job, instance, source, target, device) group_left (guest) countermon_interface_info
          * on (job, instance, target, guest) group_left (name) (
            countermon_guest_info
            or on (job, instance, target, guest)
            group by (job, instance, target, guest) (countermon_interface_info)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ with or $labels.name $labels.guest }}Guest {{ . }}, {{ end }}{{ $labels.device }} on
            {{ if eq $labels.target "local" }}{{ $labels.instance }}{{ else }}{{ $labels.target }}{{ end }}:
            countermon's polling is near its limit.
          description: One poll sees {{ $value | humanizePercentage }} of a wrap at the peak.

      # By the mean over five minutes: a short burst is no risk to such a poller.
      - alert: CountermonUnsafeForFiveMinutePoller
        expr: |
          (
            (
              rate(countermon_receive_bytes_total[5m]) >= 2 ^ 32 / 300
              or rate(countermon_transmit_bytes_total[5m]) >= 2 ^ 32 / 300
            ) * 8
            and ignoring (bits, basis) countermon_width_info{bits="32"}
          )
          * on (job, instance, source, target, device) group_left (guest) countermon_interface_info
          * on (job, instance, target, guest) group_left (name) (
            countermon_guest_info
            or on (job, instance, target, guest)
            group by (job, instance, target, guest) (countermon_interface_info)
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ with or $labels.name $labels.guest }}Guest {{ . }}, {{ end }}{{ $labels.device }} on
            {{ if eq $labels.target "local" }}{{ $labels.instance }}{{ else }}{{ $labels.target }}{{ end }}:
            a 5-minute poller of the raw counter loses wraps.
          description: It carries {{ $value | humanize }}bit/s; the limit for 32 bits is 114.5Mbit/s.

      # A new vif has no guest for a few seconds, hence `for` longer than the range.
      - alert: CountermonUnattributedTraffic
        expr: rate(countermon_unattributed_bytes_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Traffic on
            {{ if eq $labels.target "local" }}{{ $labels.instance }}{{ else }}{{ $labels.target }}{{ end }}
            is billed to no guest.

      - alert: CountermonGuestReconnecting
        expr: |
          (countermon_guest_reconnecting == 1)
          * on (job, instance, target, guest) group_left (name) countermon_guest_info
        labels: {severity: warning}
        annotations:
          summary: >-
            Guest {{ or $labels.name $labels.guest }} reconnects NIC {{ $labels.nic }} unusually often.

      - alert: CountermonReloadFailed
        expr: countermon_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: countermon on {{ $labels.instance }} refused its new config, and runs on the old.

      - alert: CountermonPlansFailing
        expr: countermon_plans_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: countermon on {{ $labels.instance }} cannot hold usage against its plans.

  # A guest's part on a host that is rebooting still counts, hence last_over_time().
  # A renamed guest then has two series on one host, hence max.
  - name: countermon-quotas
    rules:
      - alert: CountermonQuotaNearlyUsed
        expr: |
          sum by (guest) (
            max by (guest, job, instance) (last_over_time(countermon_guest_cycle_billed_bytes[30m]))
          )
          / on (guest) group_left (name) topk by (guest) (1, countermon_guest_quota_bytes)
          >= 0.8 < 1
        labels: {severity: warning}
        annotations:
          summary: >-
            Guest {{ or $labels.name $labels.guest }} has used {{ $value | humanizePercentage }} of its quota.

      - alert: CountermonQuotaUsedUp
        expr: |
          sum by (guest) (
            max by (guest, job, instance) (last_over_time(countermon_guest_cycle_billed_bytes[30m]))
          )
          / on (guest) group_left (name) topk by (guest) (1, countermon_guest_quota_bytes)
          >= 1
        labels: {severity: warning}
        annotations:
          summary: >-
            Guest {{ or $labels.name $labels.guest }} has used {{ $value | humanizePercentage }} of its quota.
