# promtool test rules deploy/prometheus/rules_test.yml
# Each case has a series that should alert beside ones that should not. `4x30` is 4, and then 30 times more.
rule_files: [rules.yml]
evaluation_interval: 10s

tests:
  - name: one stream pages only if it is a test call, and only while the trouble lasts
    interval: 10s
    external_labels: {runbook: "https://wiki/callscope"}
    input_series:
      - series: callscope_stream_mos{instance="m", group="lab", src="a:1", dst="b:1", ssrc="0x1"}
        values: 4.4x5 2.5x5 4.4x5
      - series: callscope_stream_info{instance="m", group="lab", src="a:1", dst="b:1", ssrc="0x1", call_id="c1", reference="builtin", cause="clipping"}
        values: 1x17
      - series: callscope_stream_network_mos{instance="m", group="lossy", src="a:2", dst="b:2", ssrc="0x2"}
        values: 4.4x5 3.0x5 stale
      - series: callscope_stream_info{instance="m", group="lossy", src="a:2", dst="b:2", ssrc="0x2", reference="builtin"}
        values: 1x11 stale
      - series: callscope_stream_mos{instance="m", group="glitch", src="a:3", dst="b:3", ssrc="0x3"}
        values: 4.4x9 2.0 4.4x6
      - series: callscope_stream_info{instance="m", group="glitch", src="a:3", dst="b:3", ssrc="0x3", reference="builtin"}
        values: 1x17
      - series: callscope_stream_mos{instance="m", group="callers", src="a:4", dst="b:4", ssrc="0x4"}
        values: 2.0x11 4.4x5
      - series: callscope_stream_info{instance="m", group="callers", src="a:4", dst="b:4", ssrc="0x4", reference="leg", cause="echo"}
        values: 1x17
    alert_rule_test:
      - alertname: CallscopeTestCallBad
        eval_time: 80s
        exp_alerts:
          - exp_labels: {severity: page, group: lab}
            exp_annotations:
              summary: "A test call from lab has a MOS of 2.5: a:1 to b:1, Call-ID c1, cause clipping"
              runbook_url: https://wiki/callscope#callscopetestcallbad
          - exp_labels: {severity: page, group: lossy}
            exp_annotations:
              summary: "A test call from lossy has a MOS of 3.0: a:2 to b:2, cause packet loss or delay"
              runbook_url: https://wiki/callscope#callscopetestcallbad
      - alertname: CallscopeStreamBad
        eval_time: 50s
        exp_alerts:
          - exp_labels: {severity: info, group: callers, src: "a:4", dst: "b:4", ssrc: "0x4"}
            exp_annotations:
              summary: a:4 to b:4 has a MOS of 2.0, cause echo
              runbook_url: https://wiki/callscope#callscopestreambad
      - {alertname: CallscopeTestCallBad, eval_time: 130s}
      - {alertname: CallscopeStreamBad, eval_time: 130s}
    promql_expr_test:
      - expr: count_over_time(ALERTS{group="glitch", alertstate="firing"}[5m])

  - name: a group pages for five calls and a fifth of its calls, counted over all monitors
    interval: 1m
    input_series:
      - {series: 'callscope_calls{instance="m", group="trunk", quality="bad"}', values: 3x5}
      - {series: 'callscope_calls{instance="n", group="trunk", quality="bad"}', values: 2x5}
      - {series: 'callscope_calls{instance="m", group="trunk", quality="good"}', values: 20x5}
      - {series: 'callscope_windows_total{instance="m", group="trunk", cause="dropouts"}', values: 0+300x5}
      - {series: 'callscope_windows_total{instance="m", group="trunk", cause="noise"}', values: 0+600x5}
      - {series: 'callscope_calls{instance="m", group="few", quality="bad"}', values: 4x5}
      - {series: 'callscope_calls{instance="m", group="large", quality="bad"}', values: 19x5}
      - {series: 'callscope_calls{instance="m", group="large", quality="good"}', values: 81x5}
      - {series: 'callscope_calls{instance="m", group="brief", quality="bad"}', values: 0 0 200 200 0 0}
    alert_rule_test:
      - {alertname: CallscopeGroupBad, eval_time: 110s}
      - alertname: CallscopeGroupBad
        eval_time: 230s
        exp_alerts:
          - exp_labels: {severity: page, group: trunk}
            exp_annotations:
              summary: 5 calls from trunk are bad, cause dropouts
              runbook_url: docs/runbook.md#callscopegroupbad

  - name: one-way audio and dead air
    interval: 1m
    input_series:
      - {series: 'callscope_audio_faults{group="trunk", kind="one_way"}', values: 4x4 0x2}
      - {series: 'callscope_audio_faults{group="trunk", kind="missing"}', values: 2x4 0x2}
      - {series: 'callscope_calls{group="trunk", quality="good"}', values: 20x7}
      - {series: 'callscope_audio_faults{group="site", kind="one_way"}', values: 6x7}
      - {series: 'callscope_calls{group="site", quality="good"}', values: 100x7}
      - {series: 'callscope_windows_total{group="trunk", cause="dead_air"}', values: 0+60x7}
      - {series: 'callscope_windows_total{group="site", cause="dead_air"}', values: 0 0 0 15x4}
    alert_rule_test:
      - alertname: CallscopeGroupWithoutAudio
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page, group: trunk}
            exp_annotations:
              summary: 6 calls in trunk have one-way or missing audio
              runbook_url: docs/runbook.md#callscopegroupwithoutaudio
      - alertname: CallscopeOneWayAudio
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, group: site, kind: one_way}
            exp_annotations:
              summary: "Calls in site with one_way audio: 6"
              runbook_url: docs/runbook.md#callscopeonewayaudio
      - alertname: CallscopeDeadAir
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, group: trunk}
            exp_annotations:
              summary: "Packets from trunk arrive but carry silence where speech belongs: dead_air"
              runbook_url: docs/runbook.md#callscopedeadair

  - name: a group's MOS is compared with its own past
    interval: 1m
    input_series:
      - {series: 'callscope_window_mos_count{group="fell"}', values: 0+600x45}
      - {series: 'callscope_window_mos_sum{group="fell"}', values: 0+2640x30 81480+2280x14}
      - {series: 'callscope_calls{group="fell"}', values: 10x45}
      - {series: 'callscope_windows_total{group="fell", cause="bandwidth"}', values: 0+60x45}
      - {series: 'callscope_window_mos_count{group="always low"}', values: 0+600x45}
      - {series: 'callscope_window_mos_sum{group="always low"}', values: 0+2200x45}
      - {series: 'callscope_calls{group="always low"}', values: 10x45}
      - {series: 'callscope_window_mos_count{group="one call"}', values: 0+60x45}
      - {series: 'callscope_window_mos_sum{group="one call"}', values: 0+264x30 8040+120x14}
      - {series: 'callscope_calls{group="one call"}', values: 1x45}
    alert_rule_test:
      - alertname: CallscopeGroupMosFell
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, group: fell}
            exp_annotations:
              summary: The MOS of fell is 0.6 under its last hour's, cause bandwidth
              runbook_url: docs/runbook.md#callscopegroupmosfell

  - name: busy traffic that stops alerts until it is back; a last call that ends does not
    interval: 1m
    input_series:
      - {series: 'callscope_packets_received_total{group="trunk"}', values: 0+120000x10 1200000x19 1320000+120000x5}
      - {series: 'callscope_packets_received_total{group="night"}', values: 0+12000x10 120000x25}
      - series: callscope_packets_received_total{group="closing"}
        values: 0+120000x10 1286000 1348000 1392000 1424000 1447000 1463000 1475000 1483000 1489000 1493000x16
      - {series: 'callscope_tap_packets_total{instance="m", tap="eth0"}', values: 0+120000x10 1200000x19 1320000+120000x5}
      - {series: 'callscope_tap_packets_total{instance="m", tap="night"}', values: 0+12000x10 120000x25}
    alert_rule_test:
      - alertname: CallscopeTrafficCollapsed
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: page, group: trunk}
            exp_annotations:
              summary: The traffic from trunk collapsed, to 0 packets a second
              runbook_url: docs/runbook.md#callscopetrafficcollapsed
      - alertname: CallscopeTapSilent
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: page, instance: m, tap: eth0}
            exp_annotations:
              summary: eth0 on m went from busy to no packets at all
              runbook_url: docs/runbook.md#callscopetapsilent
      - {alertname: CallscopeTrafficCollapsed, eval_time: 32m}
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
