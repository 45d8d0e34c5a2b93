# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: Lost wraps page with the guest's name, or without if there is no guest, and then resolve
    interval: 1m
    input_series:
      - series: 'countermon_receive_probably_missed_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0"}'
        values: 0x10 4294967296x19
      - series: 'countermon_transmit_probably_missed_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0"}'
        values: 0x30
      - series: 'countermon_receive_probably_missed_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="eth0"}'
        values: 0x30
      - series: 'countermon_transmit_probably_missed_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="eth0"}'
        values: 0x10 8589934592x19
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0", guest="6f1c"}'
        values: 1x30
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="eth0"}'
        values: 1x30
      - series: 'countermon_guest_info{job="countermon", instance="xen1:19232", target="local", guest="6f1c", name="web1"}'
        values: 1x30
    alert_rule_test:
      - {alertname: CountermonWrapsLost, eval_time: 10m}
      - alertname: CountermonWrapsLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: critical, source: sysfs, target: local, device: vif1.0, guest: 6f1c, name: web1}
            exp_annotations:
              summary: "Guest web1, vif1.0 on xen1:19232: wraps were lost between polls."
              description: "About 4.295GB of the last 10 minutes are missing from the totals."
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: critical, source: sysfs, target: local, device: eth0}
            exp_annotations:
              summary: "eth0 on xen1:19232: wraps were lost between polls."
              description: "About 8.59GB of the last 10 minutes are missing from the totals."
      - {alertname: CountermonWrapsLost, eval_time: 25m}

  - name: A daemon that stays down pages, and a restart does not
    interval: 1m
    input_series:
      - series: 'up{job="countermon", instance="xen1:19232"}'
        values: 1 0 1 1 0 0 0
    alert_rule_test:
      - {alertname: CountermonDown, eval_time: 1m}
      - alertname: CountermonDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: critical}
            exp_annotations:
              summary: "countermon on xen1:19232 cannot be scraped."

  - name: A source that stays down pages once, not as stalled too
    interval: 1m
    input_series:
      - series: 'countermon_source_up{job="countermon", instance="xen1:19232", source="snmp", target="xen2"}'
        values: 1 0 1 0x10
      - series: 'countermon_last_poll_timestamp_seconds{job="countermon", instance="xen1:19232", source="snmp", target="xen2"}'
        values: 0 0 120x10
      - series: 'countermon_poll_interval_seconds{job="countermon", instance="xen1:19232", source="snmp", target="xen2"}'
        values: 10x12
    alert_rule_test:
      - {alertname: CountermonSourceDown, eval_time: 1m}
      - alertname: CountermonSourceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: critical, source: snmp, target: xen2}
            exp_annotations:
              summary: "countermon on xen1:19232 cannot poll xen2."
      - {alertname: CountermonPollsStalled, eval_time: 10m}

  - name: Stalled polls page, but a wrong clock or a long interval does not
    interval: 1m
    input_series:
      - series: 'countermon_last_poll_timestamp_seconds{job="countermon", instance="xen1:19232", source="snmp", target="stuck"}'
        values: 0+60x5 300x15
      - series: 'countermon_poll_interval_seconds{job="countermon", instance="xen1:19232", source="snmp", target="stuck"}'
        values: 10x20
      - series: 'countermon_source_up{job="countermon", instance="xen1:19232", source="snmp", target="stuck"}'
        values: 1x20
      - series: 'countermon_last_poll_timestamp_seconds{job="countermon", instance="xen1:19232", source="snmp", target="wrong-clock"}'
        values: -9000+60x20
      - series: 'countermon_poll_interval_seconds{job="countermon", instance="xen1:19232", source="snmp", target="wrong-clock"}'
        values: 10x20
      - series: 'countermon_source_up{job="countermon", instance="xen1:19232", source="snmp", target="wrong-clock"}'
        values: 1x20
      - series: 'countermon_last_poll_timestamp_seconds{job="countermon", instance="xen1:19232", source="snmp", target="rare"}'
        values: 0x9 600x10
      - series: 'countermon_poll_interval_seconds{job="countermon", instance="xen1:19232", source="snmp", target="rare"}'
        values: 600x20
      - series: 'countermon_source_up{job="countermon", instance="xen1:19232", source="snmp", target="rare"}'
        values: 1x20
    alert_rule_test:
      - {alertname: CountermonPollsStalled, eval_time: 7m}
      - alertname: CountermonPollsStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: critical, source: snmp, target: stuck}
            exp_annotations:
              summary: "countermon on xen1:19232 has stopped polling stuck."

  - name: A store that keeps failing pages
    interval: 1m
    input_series:
      - series: 'countermon_store_up{job="countermon", instance="xen1:19232"}'
        values: 1 0 1 0 0 0
    alert_rule_test:
      - {alertname: CountermonStoreFailing, eval_time: 1m}
      - alertname: CountermonStoreFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: critical}
            exp_annotations:
              summary: "countermon on xen1:19232 cannot write its store."

  - name: Damage found at start, or a step of the clock, warns for an hour
    interval: 1m
    input_series:
      - series: 'countermon_store_up{job="countermon", instance="xen1:19232"}'
        values: 1x200
      - series: 'countermon_store_failures_total{job="countermon", instance="xen1:19232"}'
        values: 1x200
      - series: 'countermon_clock_steps_total{job="countermon", instance="xen1:19232"}'
        values: 0x100 1x100
    alert_rule_test:
      - alertname: CountermonStoreIncident
        eval_time: 1m
        exp_alerts: &incident
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning}
            exp_annotations:
              summary: "The store or the clock of xen1:19232 failed within the last hour."
      - {alertname: CountermonStoreIncident, eval_time: 90m}
      - {alertname: CountermonStoreIncident, eval_time: 110m, exp_alerts: *incident}
      - {alertname: CountermonStoreIncident, eval_time: 190m}

  - name: A lasting risk of a half warns, and a burst does not
    interval: 1m
    input_series:
      - series: 'countermon_wrap_risk_ratio{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0"}'
        values: 0.1 0.9 0.1 0.6x10
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0", guest="6f1c"}'
        values: 1x30
      - series: 'countermon_guest_info{job="countermon", instance="xen1:19232", target="local", guest="6f1c", name="web1"}'
        values: 1x30
    alert_rule_test:
      - {alertname: CountermonNearWrapLimit, eval_time: 6m}
      - alertname: CountermonNearWrapLimit
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning, source: sysfs, target: local, device: vif1.0, guest: 6f1c, name: web1}
            exp_annotations:
              summary: "Guest web1, vif1.0 on xen1:19232: countermon's polling is near its limit."
              description: "One poll sees 60% of a wrap at the peak."

  - name: 120 Mbit/s on 32 bits warns; 112 Mbit/s, a burst, 64 bits and an unknown width do not
    interval: 1m
    input_series:
      - series: 'countermon_transmit_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0"}'
        values: 0+900000000x10
      - series: 'countermon_width_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0", bits="32", basis="wrap"}'
        values: 1x10
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="vif1.0", guest="6f1c"}'
        values: 1x30
      - series: 'countermon_guest_info{job="countermon", instance="xen1:19232", target="local", guest="6f1c", name="web1"}'
        values: 1x30
      - series: 'countermon_receive_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="steady"}'
        values: 0+840000000x10
      - series: 'countermon_transmit_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="steady"}'
        values: 0+840000000x10
      - series: 'countermon_width_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="steady", bits="32", basis="wrap"}'
        values: 1x10
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="steady"}'
        values: 1x30
      - series: 'countermon_receive_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="burst"}'
        values: 0x7 1250000000x2
      - series: 'countermon_width_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="burst", bits="32", basis="wrap"}'
        values: 1x10
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="burst"}'
        values: 1x30
      - series: 'countermon_receive_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="wide"}'
        values: 0+9000000000x10
      - series: 'countermon_width_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="wide", bits="64", basis="maximum"}'
        values: 1x10
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="wide"}'
        values: 1x30
      - series: 'countermon_receive_bytes_total{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="new"}'
        values: 0+900000000x10
      - series: 'countermon_width_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="new", bits="unknown", basis="none"}'
        values: 1x10
      - series: 'countermon_interface_info{job="countermon", instance="xen1:19232", source="sysfs", target="local", device="new"}'
        values: 1x30
    alert_rule_test:
      - alertname: CountermonUnsafeForFiveMinutePoller
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning, source: sysfs, target: local, device: vif1.0, guest: 6f1c, name: web1}
            exp_annotations:
              summary: "Guest web1, vif1.0 on xen1:19232: a 5-minute poller of the raw counter loses wraps."
              description: "It carries 120Mbit/s; the limit for 32 bits is 114.5Mbit/s."

  - name: Lasting traffic with no guest warns, and a guest's first seconds do not
    interval: 1m
    input_series:
      - series: 'countermon_unattributed_bytes_total{job="countermon", instance="xen1:19232", target="xen2"}'
        values: 0+1000x20
      - series: 'countermon_unattributed_bytes_total{job="countermon", instance="xen1:19232", target="local"}'
        values: 0x9 5000x10
    alert_rule_test:
      - alertname: CountermonUnattributedTraffic
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning, target: xen2}
            exp_annotations:
              summary: "Traffic on xen2 is billed to no guest."

  - name: A guest that keeps reconnecting is named, and pages nobody
    interval: 1m
    input_series:
      - series: 'countermon_guest_reconnecting{job="countermon", instance="xen1:19232", target="local", guest="6f1c", nic="0"}'
        values: 0 0 1
      - series: 'countermon_guest_info{job="countermon", instance="xen1:19232", target="local", guest="6f1c", name="web1"}'
        values: 1x30
    alert_rule_test:
      - {alertname: CountermonGuestReconnecting, eval_time: 1m}
      - alertname: CountermonGuestReconnecting
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning, target: local, guest: 6f1c, name: web1, nic: "0"}
            exp_annotations:
              summary: "Guest web1 reconnects NIC 0 unusually often."

  - name: A refused config warns unless it is soon mended
    interval: 1m
    input_series:
      - series: 'countermon_config_last_reload_successful{job="countermon", instance="xen1:19232"}'
        values: 1 0x10
    alert_rule_test:
      - {alertname: CountermonReloadFailed, eval_time: 3m}
      - alertname: CountermonReloadFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning}
            exp_annotations:
              summary: "countermon on xen1:19232 refused its new config, and runs on the old."

  - name: Plans that cannot be used warn
    interval: 1m
    input_series:
      - series: 'countermon_plans_up{job="countermon", instance="xen1:19232"}'
        values: 1 0x10
    alert_rule_test:
      - {alertname: CountermonPlansFailing, eval_time: 3m}
      - alertname: CountermonPlansFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: countermon, instance: "xen1:19232", severity: warning}
            exp_annotations:
              summary: "countermon on xen1:19232 cannot hold usage against its plans."

  - name: A guest's hosts add up against one quota, through a host's reboot, until the cycle ends
    interval: 1m
    input_series:
      - series: 'countermon_guest_cycle_billed_bytes{job="countermon", instance="xen1:19232", guest="6f1c", name="web1"}'
        values: 500 500 500 stale 500 0
      - series: 'countermon_guest_quota_bytes{job="countermon", instance="xen1:19232", guest="6f1c", name="web1"}'
        values: 1000 1000 1000 stale 1000 1000
      - series: 'countermon_guest_cycle_billed_bytes{job="countermon", instance="xen2:19232", guest="6f1c", name="web1"}'
        values: 299 300 499 500 700 0
      - series: 'countermon_guest_quota_bytes{job="countermon", instance="xen2:19232", guest="6f1c", name="web1"}'
        values: 1000x5
      - series: 'countermon_guest_cycle_billed_bytes{job="countermon", instance="xen2:19232", guest="free", name="free"}'
        values: 9000x5
    alert_rule_test:
      - {alertname: CountermonQuotaNearlyUsed, eval_time: 0m}
      - alertname: CountermonQuotaNearlyUsed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, guest: 6f1c, name: web1}
            exp_annotations:
              summary: "Guest web1 has used 80% of its quota."
      - {alertname: CountermonQuotaUsedUp, eval_time: 2m}
      - {alertname: CountermonQuotaNearlyUsed, eval_time: 3m}
      - alertname: CountermonQuotaUsedUp
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, guest: 6f1c, name: web1}
            exp_annotations:
              summary: "Guest web1 has used 100% of its quota."
      - alertname: CountermonQuotaUsedUp
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, guest: 6f1c, name: web1}
            exp_annotations:
              summary: "Guest web1 has used 120% of its quota."
      - {alertname: CountermonQuotaUsedUp, eval_time: 5m}
      - {alertname: CountermonQuotaNearlyUsed, eval_time: 5m}

  - name: A renamed guest counts once
    interval: 1m
    input_series:
      - series: 'countermon_guest_cycle_billed_bytes{job="countermon", instance="xen1:19232", guest="6f1c", name="web1"}'
        values: 600 stale
      - series: 'countermon_guest_quota_bytes{job="countermon", instance="xen1:19232", guest="6f1c", name="web1"}'
        values: 1000 stale
      - series: 'countermon_guest_cycle_billed_bytes{job="countermon", instance="xen1:19232", guest="6f1c", name="shop"}'
        values: _ 600 900
      - series: 'countermon_guest_quota_bytes{job="countermon", instance="xen1:19232", guest="6f1c", name="shop"}'
        values: _ 1000 1000
    alert_rule_test:
      - {alertname: CountermonQuotaUsedUp, eval_time: 1m}
      - {alertname: CountermonQuotaNearlyUsed, eval_time: 1m}
      - alertname: CountermonQuotaNearlyUsed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, guest: 6f1c, name: shop}
            exp_annotations:
              summary: "Guest shop has used 90% of its quota."
