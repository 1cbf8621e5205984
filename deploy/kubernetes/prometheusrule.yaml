# Generated from deploy/prometheus/rules.yml by `make dashboards`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: callscope
spec:
  # Only `severity: page` wakes anyone. The monitor decides which calls are bad, and these rules how many are too many.
  # Labels stay the same for as long as the trouble lasts, so that it is one alert; kinds are in the summary.
  # `make dashboards` sets each number that is marked `policy.NAME` from monitor/verdict/policy.py.
  groups:
    - name: callscope-streams
      interval: 2s
      rules:
        # Streams with either MOS low. The median rides out a pause or one glitch; `or` serves slow scrapes.
        - record: stream:callscope_bad_mos:median8s
          expr: |
            min by (group, src, dst, ssrc, call_id) (
              (
                (quantile_over_time(0.5, callscope_stream_mos[8s]) or callscope_stream_mos)
                  < 3.6  # policy.BAD_MOS
                or (quantile_over_time(0.5, callscope_stream_network_mos[8s]) or callscope_stream_network_mos)
                  < 3.6  # policy.BAD_MOS
              )
              * on (instance, group, src, dst, ssrc) group_left (call_id) callscope_stream_info
            )
        - record: stream:callscope_bad_test_call_mos:median8s
          expr: |
            stream:callscope_bad_mos:median8s
            and on (src, dst, ssrc) last_over_time(callscope_stream_info{reference!~"|leg"}[1m])

        # A relay that passes damage on has low scores too, but the verdict does not lay the fault on it.
        - alert: CallscopeTestCallBad
          expr: |
            min by (group) (stream:callscope_bad_test_call_mos:median8s)
            and on (group) callscope_calls{quality="bad"} > 0
          for: 4s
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

        # A fault is widespread if enough calls have it now, or if enough have come down with it lately. The second way
        # finds short calls, and faults that show only at the hang-up. It needs half of the calls until there are ten,
        # since a small group's few bad calls bunch together by chance.
        - record: group_kind:callscope_bad_calls:increase2m
          expr: sum by (group, kind) (increase(callscope_bad_calls_total[2m])) > 0
        - record: group_kind:callscope_bad_calls:a_fifth1m
          expr: |
            (sum by (group, kind) (increase(callscope_bad_calls_total[1m])) > 0) >= on (group) group_left ()
              sum by (group) (increase(callscope_finished_calls_total{verdict=~"good|poor|bad"}[1m])) / 5
        - record: group_kind:callscope_bad_calls:frequent
          expr: |
            group_kind:callscope_bad_calls:increase2m >= on (group) group_left ()
              clamp(sum by (group) (increase(callscope_finished_calls_total{verdict=~"good|poor|bad"}[2m])) / 2, 5, 10)
            and group_kind:callscope_bad_calls:a_fifth1m
        - record: group:callscope_bad_calls:widespread
          expr: |
            group:callscope_bad_calls:median30s >= clamp_min(group:callscope_calls:median30s / 5, 5)
            or max by (group) (group_kind:callscope_bad_calls:frequent)
        - record: group:callscope_audio_faults:widespread
          expr: |
            sum by (group) (group_kind:callscope_audio_faults:median30s) >= clamp_min(group:callscope_calls:median30s / 5, 5)
            or max by (group) (group_kind:callscope_bad_calls:frequent{kind=~"one_way|missing"})
        # A page needs this a minute earlier, so that a glitch is no page, and a small trunk's wait starts at its second call.
        - record: group:callscope_bad_calls:begun
          expr: |
            group:callscope_bad_calls:median30s >= clamp_min(group:callscope_calls:median30s / 5, 2)
            or max by (group) (group_kind:callscope_bad_calls:increase2m >= 2 and group_kind:callscope_bad_calls:a_fifth1m)

        # For summaries: each kind that has at least half as many calls as the group's commonest.
        - record: group_kind:callscope_bad_calls:recent
          expr: |
            sum by (group, kind) (callscope_open_findings{severity="bad"}) > group_kind:callscope_bad_calls:increase2m
            or group_kind:callscope_bad_calls:increase2m
            or sum by (group, kind) (callscope_open_findings{severity="bad"}) > 0
        - record: group_kind:callscope_bad_calls:main
          expr: |
            max_over_time(group_kind:callscope_bad_calls:recent[3m]) >= on (group) group_left ()
              max by (group) (max_over_time(group_kind:callscope_bad_calls:recent[3m])) / 2

        # Of the three pages about a group's calls, the first to fire holds back the others: one outage is one page.
        # These two go on firing through a lull of 2 minutes.
        - alert: CallscopeGroupWithoutAudio
          expr: |
            (
              group:callscope_audio_faults:widespread and group:callscope_bad_calls:begun offset 1m
              or max_over_time(group:callscope_bad_calls:widespread[2m])
              and on (group) ALERTS{alertname="CallscopeGroupWithoutAudio", alertstate="firing"}
            )
            unless on (group) ALERTS{alertname=~"CallscopeGroupBad|CallscopeTrafficCollapsed", alertstate="firing"}
          for: 30s
          labels: {severity: page}
          annotations:
            summary: >-
              {{ $value | printf "%.0f" }} calls have one-way or missing audio, and the fault is on the side of
              {{ $labels.group }}: {{ range $index, $kind := printf "sort_desc(group_kind:callscope_bad_calls:main{group=%q})" $labels.group | query }}
              {{- if $index }}, {{ end }}{{ $kind.Labels.kind }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopegroupwithoutaudio'

        - alert: CallscopeGroupBad
          expr: |
            (
              group:callscope_bad_calls:widespread and group:callscope_bad_calls:begun offset 1m
              or max_over_time(group:callscope_bad_calls:widespread[2m])
              and on (group) ALERTS{alertname="CallscopeGroupBad", alertstate="firing"}
            )
            unless on (group) ALERTS{alertname=~"CallscopeGroupWithoutAudio|CallscopeTrafficCollapsed", alertstate="firing"}
          for: 30s
          labels: {severity: page}
          annotations:
            summary: >-
              {{ $value | printf "%.0f" }} calls are bad, and the fault is on the side of
              {{ $labels.group }}: {{ range $index, $kind := printf "sort_desc(group_kind:callscope_bad_calls:main{group=%q})" $labels.group | query }}
              {{- if $index }}, {{ end }}{{ $kind.Labels.kind }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopegroupbad'

        - record: group:callscope_failed_calls:widespread
          expr: |
            sum by (group) (increase(callscope_finished_calls_total{verdict="failed"}[2m]))
            >= clamp_min(sum by (group) (increase(callscope_finished_calls_total[2m])) / 2, 5)
        - record: group:callscope_calls:at_fault
          expr: |
            max_over_time(group:callscope_bad_calls:widespread[10m])
            or max_over_time(group:callscope_failed_calls:widespread[10m])
        # From ten calls' worth to under a tenth, faster than callers hang up at closing time.
        - record: group:callscope_packets:collapsed
          expr: group:callscope_packets:rate2m < 0.1 * (group:callscope_packets:rate2m offset 4m >= 500)

        # When a trunk fails, the groups that it talked to go quiet too. So a group with no fault of its own is spared
        # if one with a fault has lately collapsed or begun to page. The second clause keeps the alert firing until the
        # traffic is back, for an hour at most.
        - alert: CallscopeTrafficCollapsed
          expr: |
            (
              group:callscope_packets:collapsed and group:callscope_calls:at_fault
              or group:callscope_packets:collapsed unless on () (
                max_over_time(group:callscope_packets:collapsed[10m]) and group:callscope_calls:at_fault
                or ALERTS{alertname=~"CallscopeGroup(Bad|WithoutAudio)", alertstate="firing"}
                unless ALERTS{alertname=~"CallscopeGroup(Bad|WithoutAudio)", alertstate="firing"} offset 10m
              )
              or group:callscope_packets:rate2m < 0.1 * max_over_time(group:callscope_packets:rate2m[1h])
              and on (group) ALERTS{alertname="CallscopeTrafficCollapsed", alertstate="firing"}
            )
            unless on (group) ALERTS{alertname=~"CallscopeGroup(Bad|WithoutAudio)", alertstate="firing"}
          for: 1m
          labels: {severity: page}
          annotations:
            summary: >-
              The traffic from {{ $labels.group }} collapsed, to {{ $value | printf "%.0f" }} packets a second
              {{- range printf "topk(1, max_over_time(group_kind:callscope_bad_calls:frequent{group=%q}[10m]))" $labels.group | query }},
              after calls with {{ .Labels.kind }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopetrafficcollapsed'

        - alert: CallscopeOneWayAudio
          expr: group_kind:callscope_audio_faults:median30s >= 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'Calls in {{ $labels.group }} with {{ $labels.kind }} audio: {{ $value | printf "%.0f" }}'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeonewayaudio'

        - alert: CallscopeDeadAir
          expr: sum by (group) (callscope_open_findings{kind=~"dead_air|no_speech", severity="bad"}) >= 1
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: 'Packets from {{ $labels.group }} arrive but carry silence where speech belongs: dead_air or no_speech'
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

        - alert: CallscopeCaptureLoss
          expr: |
            sum by (group) (rate(callscope_packets_capture_lost_total[2m])) / (group:callscope_packets:rate2m > 0) > 0.02
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              Packets from {{ $labels.group }} are missing at the tap and count as no loss, {{ $value | printf "%.2f" }}
              for each that arrives
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopecaptureloss'

    # A group's last 5 minutes against its own 6 hours before them.
    - name: callscope-trends
      interval: 30s
      rules:
        - record: group:callscope_call_attempts:increase5m
          expr: sum by (group) (increase(callscope_call_attempts_total[5m]))
        - record: group:callscope_failed_call_attempts:increase5m
          expr: sum by (group) (increase(callscope_failed_call_attempts_total[5m]))
        - record: group:callscope_call_setup_seconds:median5m
          expr: |
            histogram_quantile(0.5, sum by (group, le) (rate(callscope_call_setup_seconds_bucket[5m])))
            and sum by (group) (increase(callscope_call_setup_seconds_count[5m])) >= 5
        - record: group:callscope_finished_calls:increase5m
          expr: sum by (group) (increase(callscope_finished_calls_total[5m]))
        - record: group_kind:callscope_notes:increase5m
          expr: sum by (group, kind) (increase(callscope_findings_total{severity="note"}[5m]))

        # A group with no past is taken to have had no failures.
        - alert: CallscopeCallsFailing
          expr: |
            clamp_max((group:callscope_failed_call_attempts:increase5m >= 5) / group:callscope_call_attempts:increase5m, 1)
            > 0.2 + (
              sum_over_time(group:callscope_failed_call_attempts:increase5m[6h] offset 5m)
              / (sum_over_time(group:callscope_call_attempts:increase5m[6h] offset 5m) > 0)
              or 0 * group:callscope_call_attempts:increase5m
            )
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of the calls to {{ $labels.group }} fail
              {{- range printf "topk(1, sum by (status) (rate(callscope_call_attempts_total{group=%q, status!~'[23]..|48[067]|603'}[5m])) > 0)" $labels.group | query }},
              most with status {{ .Labels.status }}{{ end }}
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopecallsfailing'

        - alert: CallscopeSetupSlow
          expr: |
            group:callscope_call_setup_seconds:median5m
            > 1 + 1.5 * quantile_over_time(0.5, group:callscope_call_setup_seconds:median5m[6h] offset 5m)
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: 'Calls to {{ $labels.group }} take {{ $value | printf "%.1f" }} s to ring, far longer than before'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopesetupslow'

        # Notes count at a call's end, so a group's first minutes, which hold only short calls, are no past to go by.
        - alert: CallscopeNotesRose
          expr: |
            (group_kind:callscope_notes:increase5m >= 10) / on (group) group_left () group:callscope_finished_calls:increase5m
            > 0.2 + 1.5 * sum_over_time(group_kind:callscope_notes:increase5m[6h] offset 5m) / on (group) group_left ()
              (sum_over_time(group:callscope_finished_calls:increase5m[6h] offset 5m) > 0)
            and on (group) group:callscope_finished_calls:increase5m offset 15m
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: >-
              Calls in {{ $labels.group }} get {{ $value | printf "%.1f" }} notes of {{ $labels.kind }} each, far more than before
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopenotesrose'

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

        # A monitor that has only ever been fed by HEP is meant to see no RTP.
        - record: instance_doubt:callscope_capture_doubt:unexpected
          expr: |
            max by (instance, doubt) (
              callscope_capture_doubt{doubt!="no_media"} == 1
              or callscope_capture_doubt == 1
              and on (instance) max_over_time(instance_tap:callscope_tap_packets:rate2m{tap!~"hep.*"}[1d])
            )

        # Either every call is broken or the mirror port is, and only a person can tell which. Once this has been the
        # monitor's usual state, CallscopeCaptureIncomplete remains. It waits for a group's page, which says more.
        - alert: CallscopeAudioUnseen
          expr: |
            instance_doubt:callscope_capture_doubt:unexpected{doubt=~"one_direction|no_media"}
            unless on (instance, doubt) avg_over_time(callscope_capture_doubt[2h] offset 1h) > 0.5
            unless on (instance) (
              callscope_calls and on (group) ALERTS{alertname="CallscopeGroupWithoutAudio", alertstate="firing"}
            )
          for: 150s
          labels: {severity: page}
          annotations:
            summary: >-
              Every call that {{ $labels.instance }} sees has {{ if eq $labels.doubt "no_media" }}missing{{ else }}one_way{{ end }} audio
              {{- range printf "topk(1, sum by (group) (sum_over_time(callscope_open_findings{instance=%q, kind=~'one_way|missing'}[5m])) > 0)" $labels.instance | query }},
              most on the side of {{ .Labels.group }}{{ end }}: an outage, or a faulty mirror port
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeaudiounseen'

        - alert: CallscopeCaptureIncomplete
          expr: instance_doubt:callscope_capture_doubt:unexpected
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} cannot judge all of the audio: {{ $labels.doubt }}'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopecaptureincomplete'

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

        - alert: CallscopeInternalErrors
          expr: |
            sum by (instance) (increase(callscope_failed_streams_total[1h]) + increase(callscope_failed_calls_total[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: 'Errors in {{ $labels.instance }} left streams unscored or calls unjudged in the last hour'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopeinternalerrors'

        # Damage is most often found at start-up, before the first scrape, where `increase` cannot see it.
        - alert: CallscopeHistoryDamaged
          expr: |
            max by (instance) (
              increase(callscope_damaged_histories_total[1h]) > 0
              or callscope_damaged_histories_total > 0 unless last_over_time(callscope_damaged_histories_total[1h] offset 1h)
            )
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} set a damaged history aside, and began a new one'
            runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#callscopehistorydamaged'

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
