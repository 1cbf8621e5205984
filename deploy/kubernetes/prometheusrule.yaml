# Generated from deploy/prometheus/rules.yml by `make dashboards`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: callscope
spec:
  # Only `severity: page` wakes anyone. 3.6 is G.107's limit under which many users are dissatisfied.
  # Labels stay the same for as long as the trouble lasts, so that it is one alert; causes are in the summary.
  groups:
    - name: callscope-streams
      interval: 2s
      rules:
        # Streams with either MOS low. The median rides out a pause or one glitch; `or` serves slow scrapes.
        - record: stream:callscope_bad_mos:median8s
          expr: |
            min by (group, src, dst, ssrc, call_id) (
              (
                (quantile_over_time(0.5, callscope_stream_mos[8s]) or callscope_stream_mos) < 3.6
                or (quantile_over_time(0.5, callscope_stream_network_mos[8s]) or callscope_stream_network_mos) < 3.6
              )
              * on (instance, group, src, dst, ssrc) group_left (call_id) callscope_stream_info
            )
        - record: stream:callscope_bad_test_call_mos:median8s
          expr: |
            stream:callscope_bad_mos:median8s
            and on (src, dst, ssrc) last_over_time(callscope_stream_info{reference!~"|leg"}[1m])

        - alert: CallscopeTestCallBad
          expr: min by (group) (stream:callscope_bad_test_call_mos:median8s)
          for: 8s
          labels: {severity: page}
          annotations:
            summary: >-
              A test call from {{ $labels.group }} has a MOS of {{ $value | printf "%.1f" }}
              {{- range printf "bottomk(1, stream:callscope_bad_test_call_mos:median8s{group=%q})" $labels.group | query }}:
              {{ .Labels.src }} to {{ .Labels.dst }}{{ with .Labels.call_id }}, Call-ID {{ . }}{{ end }}, cause
              {{ range printf "topk(1, count_over_time(callscope_stream_info{src=%q, dst=%q, cause!=''}[30s]))" .Labels.src .Labels.dst | query }}
              {{- .Labels.cause }}{{ else }}packet loss or delay{{ end }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopetestcallbad'

        - alert: CallscopeStreamBad
          expr: stream:callscope_bad_mos:median8s
          for: 30s
          labels: {severity: info}
          annotations:
            summary: >-
              {{ $labels.src }} to {{ $labels.dst }} has a MOS of {{ $value | printf "%.1f" }}, cause
              {{ range printf "topk(1, count_over_time(callscope_stream_info{src=%q, dst=%q, cause!=''}[30s]))" $labels.src $labels.dst | query }}
              {{- .Labels.cause }}{{ else }}packet loss or delay{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopestreambad'

    - name: callscope-groups
      interval: 10s
      rules:
        - record: group:callscope_calls:median30s
          expr: sum by (group) (quantile_over_time(0.5, callscope_calls[30s]) or callscope_calls)
        # The monitor never counts a call as bad for its caller's own background noise or level.
        - record: group:callscope_bad_calls:median30s
          expr: |
            sum by (group) (quantile_over_time(0.5, callscope_calls{quality="bad"}[30s]) or callscope_calls{quality="bad"})
        - record: group_kind:callscope_audio_faults:median30s
          expr: sum by (group, kind) (quantile_over_time(0.5, callscope_audio_faults[30s]) or callscope_audio_faults)
        - record: group:callscope_packets:rate2m
          expr: sum by (group) (rate(callscope_packets_received_total[2m]))
        - record: group:callscope_window_mos:mean5m
          expr: |
            sum by (group) (rate(callscope_window_mos_sum[5m]))
            / (sum by (group) (rate(callscope_window_mos_count[5m])) > 0)

        - alert: CallscopeGroupBad
          expr: |
            group:callscope_bad_calls:median30s >= 5
            and group:callscope_bad_calls:median30s * 5 >= group:callscope_calls:median30s
          for: 2m
          labels: {severity: page}
          annotations:
            summary: >-
              {{ $value | printf "%.0f" }} calls from {{ $labels.group }} are bad, cause
              {{ range printf "topk(1, sum by (cause) (rate(callscope_windows_total{group=%q, cause!~'none|noise|too_quiet|too_loud'}[2m])) > 0.5)" $labels.group | query }}
              {{- .Labels.cause }}{{ else }}packet loss or delay{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopegroupbad'

        - alert: CallscopeGroupWithoutAudio
          expr: |
            sum by (group) (group_kind:callscope_audio_faults:median30s) >= 5
            and sum by (group) (group_kind:callscope_audio_faults:median30s) * 5 >= group:callscope_calls:median30s
          for: 2m
          labels: {severity: page}
          annotations:
            summary: '{{ $value | printf "%.0f" }} calls in {{ $labels.group }} have one-way or missing audio'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopegroupwithoutaudio'

        - alert: CallscopeOneWayAudio
          expr: group_kind:callscope_audio_faults:median30s >= 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'Calls in {{ $labels.group }} with {{ $labels.kind }} audio: {{ $value | printf "%.0f" }}'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeonewayaudio'

        - alert: CallscopeDeadAir
          expr: sum by (group) (rate(callscope_windows_total{cause="dead_air"}[2m])) > 0.5
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: 'Packets from {{ $labels.group }} arrive but carry silence where speech belongs: dead_air'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopedeadair'

        - alert: CallscopeGroupMosFell
          expr: |
            avg_over_time(group:callscope_window_mos:mean5m[1h] offset 10m) - group:callscope_window_mos:mean5m > 0.3
            and group:callscope_calls:median30s >= 5
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              The MOS of {{ $labels.group }} is {{ $value | printf "%.1f" }} under its last hour's
              {{- range printf "topk(1, sum by (cause) (rate(callscope_windows_total{group=%q, cause!='none'}[5m])) > 0)" $labels.group | query }},
              cause {{ .Labels.cause }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopegroupmosfell'

        # From ten calls' worth to under a tenth, faster than callers hang up at closing time.
        # The second half keeps it firing until the traffic is back, for an hour at most.
        - alert: CallscopeTrafficCollapsed
          expr: |
            group:callscope_packets:rate2m < 0.1 * (group:callscope_packets:rate2m offset 4m >= 500)
            or (
              group:callscope_packets:rate2m < 0.1 * max_over_time(group:callscope_packets:rate2m[1h])
              and on (group) ALERTS{alertname="CallscopeTrafficCollapsed", alertstate="firing"}
            )
          for: 1m
          labels: {severity: page}
          annotations:
            summary: 'The traffic from {{ $labels.group }} collapsed, to {{ $value | printf "%.0f" }} packets a second'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopetrafficcollapsed'

    - name: callscope-monitors
      interval: 10s
      rules:
        - record: instance_tap:callscope_tap_packets:rate2m
          expr: sum by (instance, tap) (rate(callscope_tap_packets_total[2m]))

        # As CallscopeTrafficCollapsed, and sooner, so that it can stand in for every group's alert.
        - alert: CallscopeTapSilent
          expr: |
            instance_tap:callscope_tap_packets:rate2m == 0 and (
              instance_tap:callscope_tap_packets:rate2m offset 3m >= 1000
              or max_over_time(instance_tap:callscope_tap_packets:rate2m[1h]) > 0
              and on (instance, tap) ALERTS{alertname="CallscopeTapSilent", alertstate="firing"}
            )
          for: 20s
          labels: {severity: page}
          annotations:
            summary: '{{ $labels.tap }} on {{ $labels.instance }} went from busy to no packets at all'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopetapsilent'

        - alert: CallscopeNothingScored
          expr: |
            sum by (instance) (callscope_streams{state!~"on_hold|encrypted"}) >= 10
            unless sum by (instance) (rate(callscope_windows_total[5m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.instance }} sees {{ $value }} streams and scores none
              {{- range printf "topk(1, callscope_streams{instance=%q})" $labels.instance | query }};
              most are {{ .Labels.state }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopenothingscored'

        - alert: CallscopeDroppingPackets
          expr: |
            sum by (instance, tap) (rate(callscope_tap_dropped_packets_total[2m]))
            > 0.001 * instance_tap:callscope_tap_packets:rate2m
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} drops {{ $value | printf "%.0f" }} packets a second at {{ $labels.tap }}'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopedroppingpackets'

        - alert: CallscopeOverloaded
          expr: sum by (instance) (rate(callscope_skipped_windows_total[2m]) + rate(callscope_refused_streams_total[2m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} has more streams than it can score'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeoverloaded'

        - alert: CallscopeOutputFailing
          expr: max by (instance, output) (callscope_output_failing) == 1
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} cannot write its {{ $labels.output }}'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeoutputfailing'

        # One failed call may be chance. The second clause serves a target that is called seldom.
        - alert: CallscopeProbeFailing
          expr: |
            max by (target) (
              callscope_probe_success == 0 and on (instance, target) (
                callscope_probe_calls_total{result="fail"} - min_over_time(callscope_probe_calls_total{result="fail"}[5m]) >= 2
                or callscope_probe_success offset 3m == 0
              )
            )
          labels: {severity: page}
          annotations:
            summary: >-
              Test calls to {{ $labels.target }} fail
              {{- range printf "topk(1, callscope_probe_failure{target=%q})" $labels.target | query }}: {{ .Labels.reason }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeprobefailing'

        # A target labelled `optional` is missed only if it has run lately, or if no other is up.
        - alert: CallscopeDown
          expr: |
            max by (instance) (
              up{job=~".*callscope.*", optional=""} == 0
              or up{job=~".*callscope.*"} == 0 and max_over_time(up{job=~".*callscope.*"}[1h]) == 1
            )
            or on () absent(up{job=~".*callscope.*"} == 1)
          for: 2m
          labels: {severity: page}
          annotations:
            summary: '{{ with $labels.instance }}The monitor at {{ . }} does not answer{{ else }}No monitor answers{{ end }}'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopedown'

        - alert: CallscopeWatchdog
          expr: vector(1)
          labels: {severity: none}
          annotations:
            summary: Always firing. If it stops arriving, alerting is broken.
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopewatchdog'
