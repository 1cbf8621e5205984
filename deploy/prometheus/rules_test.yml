# promtool test rules deploy/prometheus/rules_test.yml
# These are the alerts about the monitors and probes. tests/alerts/ tests those about calls, on real scrapes.
# Each case has a series that should alert beside ones that should not. `4x30` is 4, and then 30 times more.
rule_files: [rules.yml]
evaluation_interval: 10s

tests:
  - name: a busy tap that goes silent alerts until it is back; a last call that ends does not
    interval: 1m
    external_labels: {runbook: "https://wiki/callscope"}
    input_series:
      - {series: 'callscope_tap_packets_total{instance="m", tap="eth0"}', values: 0+120000x10 1200000x19 1320000+120000x5}
      - {series: 'callscope_tap_packets_total{instance="m", tap="night"}', values: 0+12000x10 120000x25}
    alert_rule_test:
      - alertname: CallscopeTapSilent
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: page, instance: m, tap: eth0}
            exp_annotations:
              summary: eth0 on m went from busy to no packets at all
              runbook_url: https://wiki/callscope#callscopetapsilent
      - {alertname: CallscopeTapSilent, eval_time: 32m}

  - name: the monitors' own health
    interval: 1m
    input_series:
      - {series: 'callscope_streams{instance="ill", state="unsupported_codec"}', values: 12x8}
      - {series: 'callscope_tap_packets_total{instance="ill", tap="eth0"}', values: 0+60000x8}
      - {series: 'callscope_tap_dropped_packets_total{instance="ill", tap="eth0"}', values: 0+600x8}
      - {series: 'callscope_skipped_windows_total{instance="ill"}', values: 0+60x8}
      - {series: 'callscope_refused_streams_total{instance="ill"}', values: 0x8}
      - {series: 'callscope_output_failing{instance="ill", output="history"}', values: 1x8}
      - {series: 'callscope_streams{instance="well", state="scored"}', values: 12x8}
      - {series: 'callscope_windows_total{instance="well"}', values: 0+720x8}
      - {series: 'callscope_tap_packets_total{instance="well", tap="eth0"}', values: 0+60000x8}
      - {series: 'callscope_tap_dropped_packets_total{instance="well", tap="eth0"}', values: 0+6x8}
      - {series: 'callscope_skipped_windows_total{instance="well"}', values: 0x6 50 50}
      - {series: 'callscope_refused_streams_total{instance="well"}', values: 0x8}
      - {series: 'callscope_output_failing{instance="well", output="history"}', values: 0x6 1 1}
      - {series: 'callscope_streams{instance="srtp", state="encrypted"}', values: 50x8}
    alert_rule_test:
      - alertname: CallscopeNothingScored
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: ill sees 12 streams and scores none; most are unsupported_codec
              runbook_url: docs/runbook.md#callscopenothingscored
      - alertname: CallscopeDroppingPackets
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, tap: eth0}
            exp_annotations:
              summary: ill drops 10 packets a second at eth0
              runbook_url: docs/runbook.md#callscopedroppingpackets
      - alertname: CallscopeOverloaded
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: ill has more streams than it can score
              runbook_url: docs/runbook.md#callscopeoverloaded
      - alertname: CallscopeOutputFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, output: history}
            exp_annotations:
              summary: ill cannot write its history
              runbook_url: docs/runbook.md#callscopeoutputfailing

  - name: errors and damaged histories warn for an hour, also if the damage was found before the first scrape
    interval: 1m
    input_series:
      - {series: 'callscope_failed_streams_total{instance="ill"}', values: 0x70}
      - {series: 'callscope_failed_calls_total{instance="ill"}', values: 0 0 1x68}
      - {series: 'callscope_damaged_histories_total{instance="ill"}', values: 1x70}
      - {series: 'callscope_failed_streams_total{instance="well"}', values: 0x70}
      - {series: 'callscope_failed_calls_total{instance="well"}', values: 0x70}
      - {series: 'callscope_damaged_histories_total{instance="well"}', values: 0x70}
    alert_rule_test:
      - alertname: CallscopeInternalErrors
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: Errors in ill left streams unscored or calls unjudged in the last hour
              runbook_url: docs/runbook.md#callscopeinternalerrors
      - alertname: CallscopeHistoryDamaged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: ill set a damaged history aside, and began a new one
              runbook_url: docs/runbook.md#callscopehistorydamaged
      - {alertname: CallscopeInternalErrors, eval_time: 65m}
      - {alertname: CallscopeHistoryDamaged, eval_time: 65m}

  - name: a monitor that is down, but not one that restarts or was never meant to run
    interval: 1m
    input_series:
      - {series: 'up{job="callscope", instance="down"}', values: 0x5}
      - {series: 'up{job="callscope", instance="restarts"}', values: 1 1 1 1 0 1}
      - {series: 'up{job="callscope", instance="stopped", optional="true"}', values: 1 0x4}
      - {series: 'up{job="callscope", instance="unused", optional="true"}', values: 0x5}
    alert_rule_test:
      - alertname: CallscopeDown
        eval_time: 290s
        exp_alerts:
          - exp_labels: {severity: page, instance: down}
            exp_annotations: {summary: The monitor at down does not answer, runbook_url: "docs/runbook.md#callscopedown"}
          - exp_labels: {severity: page, instance: stopped}
            exp_annotations: {summary: The monitor at stopped does not answer, runbook_url: "docs/runbook.md#callscopedown"}

  - name: no monitor at all
    interval: 1m
    alert_rule_test:
      - alertname: CallscopeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No monitor answers, runbook_url: "docs/runbook.md#callscopedown"}
      - alertname: CallscopeWatchdog
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: none}
            exp_annotations:
              summary: Always firing. If it stops arriving, alerting is broken.
              runbook_url: docs/runbook.md#callscopewatchdog

  - name: a probe's target pages by name at its second failed call, or after three minutes
    interval: 1m
    input_series:
      - series: callscope_probe_success{instance="p", target="dead"}
        values: 1 1 1 0 0
      - series: callscope_probe_calls_total{instance="p", target="dead", result="fail"}
        values: 0 0 0 1 2
      - series: callscope_probe_failure{instance="p", target="dead", reason="unreachable"}
        values: _ _ _ 1 1
      - series: callscope_probe_success{instance="p", target="once"}
        values: 1 1 1 1 0
      - series: callscope_probe_calls_total{instance="p", target="once", result="fail"}
        values: 7 7 7 7 8
      - series: callscope_probe_success{instance="p", target="seldom"}
        values: 1 0 0 0 0
      - series: callscope_probe_calls_total{instance="p", target="seldom", result="fail"}
        values: 0 1 1 1 1
    alert_rule_test:
      - alertname: CallscopeProbeFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, target: dead}
            exp_annotations:
              summary: "Test calls to dead fail: unreachable"
              runbook_url: docs/runbook.md#callscopeprobefailing
          - exp_labels: {severity: page, target: seldom}
            exp_annotations:
              summary: Test calls to seldom fail
              runbook_url: docs/runbook.md#callscopeprobefailing
