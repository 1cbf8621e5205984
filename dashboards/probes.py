"""The dashboard of `callscope probe`."""

from dashboards.panels import ANY_IS_BAD, board, figure, graph, listing, mos_graph, setting, variable

TARGET = 'target=~"$target"'


def probes():
    def each(metric, worst="max"):
        return {"{{target}}": f"{worst} by (target) (callscope_probe_{metric}{{{TARGET}}})"}

    def calls(results):
        return f'sum(increase(callscope_probe_calls_total{{{TARGET}, result=~"{results}"}}[$__range]))'

    success = f"min by (target) (callscope_probe_success{{{TARGET}}})"
    unregistered = f"sum(1 - callscope_probe_registered{{{TARGET}}}) or vector(0)"
    failures = f"max by (target, reason) (callscope_probe_failure{{{TARGET}}})"
    panels = [
        figure("Targets", f"count({success})"),
        figure("Failing", f"sum(1 - {success})", ANY_IS_BAD),
        figure("Not registered", unregistered, ANY_IS_BAD),
        figure("Calls that passed", f"{calls('pass')} / ({calls('pass|fail')} > 0)", unit="percentunit"),
        figure("Inconclusive calls", calls("inconclusive"), ANY_IS_BAD),
        figure("Oldest result", f"time() - min(callscope_probe_timestamp_seconds{{{TARGET}}})", unit="s"),
        listing("Failing now", failures, height=6).override_by_name(
            "Value", [setting("custom.hidden", True)]
        ),
        graph("Failures", {"{{target}}: {{reason}}": failures}, stacked=True),
        mos_graph("MOS", each("mos", "min")),
        graph("Set-up time", each("setup_seconds"), unit="s", span=8),
        graph("Time to first audio", each("first_audio_seconds"), unit="s", span=8),
        graph("Audio delay", each("delay_seconds"), unit="s", span=8),
    ]
    return board("probes", "Probes", [variable("target", "callscope_probe_success")], panels)
