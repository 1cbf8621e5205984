"""Write the Grafana dashboards, the policy's limits in the rules, and their copy for Kubernetes.

Run `make dashboards`. The queries read the monitors' own metrics, so they need no recording rules.
"""

import re
import textwrap
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.history import history
from dashboards.panels import (
    ANY_IS_BAD,
    MOS_STEPS,
    board,
    figure,
    graph,
    histogram,
    listing,
    mos_graph,
    mos_listing,
    row,
    setting,
    variable,
)
from dashboards.probes import probes
from monitor.verdict import policy

ROOT = Path(__file__).parent.parent
RULES = "deploy/prometheus/rules.yml"
FLEET = 'instance=~"$instance", group=~"$group"'
MONITOR = 'instance=~"$instance"'
STREAM = 'src="$src", dst="$dst", ssrc=~"$ssrc"'
INSTANCES = variable("instance", "callscope_scoring_lag_seconds")


def rate(metric, by="", where=FLEET):
    return f"sum by ({by}) (rate(callscope_{metric}{{{where}}}[$__rate_interval]))"


def mean(metric):
    return f"{rate(f'{metric}_sum')} / ({rate(f'{metric}_count')} > 0)"


def bad_share(by=""):
    bad = rate("window_mos_bucket", by, f'{FLEET}, le="{policy.BAD_MOS}"')
    return f"{bad} / ({rate('window_mos_count', by)} > 0)"


def percentiles(metric):
    # The lowest bucket is interpolated down to 0, where the scale ends at 1.
    buckets = rate(f"{metric}_bucket", "le")
    names = {"median": 0.5, "worst 10%": 0.1, "worst 1%": 0.01}
    return {name: f"clamp_min(histogram_quantile({share}, {buckets}), 1)" for name, share in names.items()}


def quantile(share, metric, by):
    return f"histogram_quantile({share}, {rate(f'{metric}_bucket', f'{by}, le')}) >= 0"


def verdict_panels():
    def findings(severity):
        """Most kinds never occur in a group, and would fill the legend."""
        each = rate("findings_total", "group, kind", f'{FLEET}, severity=~"{severity}"')
        return {"{{group}}: {{kind}}": f"60 * {each} > 0"}

    def finished(verdicts):
        return rate("finished_calls_total", "group", f'{FLEET}, verdict=~"{verdicts}"')

    still_open = f'sum by (group, kind) (callscope_open_findings{{{FLEET}, severity="bad"}}) > 0'
    return [
        row("Verdicts"),
        graph("Bad calls now, by the group at fault", {"{{group}}: {{kind}}": still_open}, stacked=True),
        graph(
            "Finished calls that were bad, by the group at fault",
            {"{{group}}": f"{finished('bad')} / ({finished('good|poor|bad')} > 0)"},
            unit="percentunit",
        ),
        graph("Bad findings a minute", findings("bad"), stacked=True, span=8),
        graph("Poor findings and notes a minute", findings("poor|note"), stacked=True, span=8),
        graph(
            "Finished calls a minute",
            {"{{verdict}}": f"60 * {rate('finished_calls_total', 'verdict')}"},
            stacked=True,
            span=8,
        ).description("Counted once in each of its groups."),
    ]


def setup_panels():
    failed, attempts = (rate(f"{name}_total", "group") for name in ("failed_call_attempts", "call_attempts"))
    statuses = f"60 * {rate('call_attempts_total', 'status')} > 0"
    setups = {
        "{{group}}: median": quantile(0.5, "call_setup_seconds", "group"),
        "{{group}}: slowest 5%": quantile(0.95, "call_setup_seconds", "group"),
    }
    return [
        row("Call set-up, by the group that is called"),
        graph("Attempts a minute, by status", {"{{status}}": statuses}, stacked=True, span=8),
        graph("Failed attempts", {"{{group}}": f"{failed} / ({attempts} > 0)"}, unit="percentunit", span=8),
        graph("Set-up time", setups, unit="s", span=8),
    ]


def conversation_panels():
    by, party = "group, side", "{{group}}: {{side}}"
    interruptions = f"{rate('interruptions_sum', by)} / ({rate('interruptions_count', by)} > 0)"
    return [
        row("Voice bots and conversations"),
        graph("Response time, median", {party: quantile(0.5, "response_seconds", by)}, unit="s", span=8),
        graph("Response time, slowest 5%", {party: quantile(0.95, "response_seconds", by)}, unit="s", span=8),
        graph("Interruptions in a call", {party: interruptions}, span=8),
    ]


def fleet():
    labels = "src, dst, ssrc, group"
    mos = f"callscope_stream_mos{{{FLEET}}} or callscope_stream_network_mos{{{FLEET}}}"
    described = f"({mos}) * on (instance, {labels}) group_left (codec, cause, call_id) callscope_stream_info"
    chosen = "&".join(
        f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in ("src", "dst", "ssrc")
    )
    link = f"/d/callscope-call?${{datasource:queryparam}}&${{__url_time_range}}&{chosen}"
    lost, late, received = (rate(f"packets_{count}_total", "group") for count in ("lost", "late", "received"))
    unseen = rate("packets_capture_lost_total", "group")
    causes = rate("windows_total", "cause", FLEET + ', cause!="none"')
    panels = [
        figure("Calls", f"sum(callscope_calls{{{FLEET}}})").description(
            "Counted once in each of its groups."
        ),
        figure("Bad calls", f'sum(callscope_calls{{{FLEET}, quality="bad"}})', ANY_IS_BAD),
        figure("One-way or missing audio", f"sum(callscope_audio_faults{{{FLEET}}})", ANY_IS_BAD),
        figure("Mean MOS", mean("window_mos"), MOS_STEPS, decimals=2),
        figure("Mean network MOS", mean("window_network_mos"), MOS_STEPS, decimals=2),
        figure(f"Windows under {policy.BAD_MOS}", bad_share(), unit="percentunit", decimals=1),
        *verdict_panels(),
        row("Streams, by the sender's group"),
        mos_graph("MOS", percentiles("window_mos")),
        histogram("Windows a second, by MOS", rate("window_mos_bucket", "le")),
        graph("Bad windows by group", {"{{group}}": bad_share("group")}, unit="percentunit", span=8),
        graph("Bad windows by codec", {"{{codec}}": bad_share("codec")}, unit="percentunit", span=8),
        graph("Causes, in windows a second", {"{{cause}}": causes}, stacked=True, span=8),
        mos_listing(
            "Worst streams", f"bottomk(20, min by ({labels}, codec, cause, call_id) ({described}))", link
        ).description("Among streams that have series of their own. Network MOS where audio is not scored."),
        mos_graph("Network MOS", percentiles("window_network_mos"), span=8),
        graph(
            "Packets lost or late, by group",
            {"{{group}}": f"({lost} + {late}) / (({received} + {lost}) > 0)"},
            unit="percentunit",
            span=8,
        ),
        graph(
            "Packets that only the capture lost, by group",
            {"{{group}}": f"{unseen} / (({received} + {unseen}) > 0)"},
            unit="percentunit",
            span=8,
        ).description("The monitor dropped them, or the receiver says that it got them."),
        *setup_panels(),
        *conversation_panels(),
    ]
    return board("fleet", "Fleet", [INSTANCES, variable("group", "callscope_calls")], panels)


def call():
    def gauges(*names):
        """One line for each gauge that the stream has, even if several monitors see it."""
        series = f'{{__name__=~"callscope_stream_({"|".join(names)})", {STREAM}}}'
        named = (
            f'label_replace({series}, "gauge", "$1", "__name__", "callscope_stream_(.*?)(_seconds|_ratio)?")'
        )
        return {"{{gauge}}": f"avg by (gauge) ({named})"}

    about = "group, codec, call_id, state, method, reference, scale"
    info = f"callscope_stream_info{{{STREAM}}}"
    panels = [
        mos_graph("MOS", gauges("mos", "network_mos", "reported_mos")),
        mos_graph("Dimensions", gauges("noisiness", "discontinuity", "coloration", "loudness")),
        graph("NSIM", gauges("nsim"), span=8).max(1),
        graph("Packet loss", gauges("loss_ratio", "reported_loss_ratio"), unit="percentunit", span=8),
        graph(
            "Jitter and delay",
            gauges("jitter_seconds", "reported_jitter_seconds", "delay_seconds", "round_trip_seconds"),
            unit="s",
            span=8,
        ).override_by_regexp("delay|round_trip", [setting("custom.axisPlacement", "right")]),
        graph(
            "State and cause",
            {"{{state}} {{cause}}": f"max by (state, cause) ({info})"},
            stacked=True,
            span=24,
        )
        .max(1)
        .height(5),
        listing("Stream", f"max by ({about}) (last_over_time({info}[$__range]))", height=6).override_by_name(
            "Value", [setting("custom.hidden", True)]
        ),
    ]
    variables = [
        variable("src", "callscope_stream_info", several=False),
        variable("dst", 'callscope_stream_info{src="$src"}', several=False),
        variable("ssrc", 'callscope_stream_info{src="$src", dst="$dst"}'),
    ]
    return board("call", "Call", variables, panels)


def health():
    def each(metric):
        return {"{{instance}}": f"callscope_{metric}{{{MONITOR}}}"}

    def recent(counter):
        return f"sum(increase(callscope_{counter}_total{{{MONITOR}}}[$__range]))"

    def by_tap(counter):
        return {"{{instance}} {{tap}}": rate(f"tap_{counter}_total", "instance, tap", MONITOR)}

    streams = f"sum(callscope_streams{{{MONITOR}}})"
    scored = f'sum(callscope_streams{{{MONITOR}, state="scored"}})'
    methods = rate("window_mos_count", "method", MONITOR)
    ours = f"and on (instance, job) callscope_scoring_lag_seconds{{{MONITOR}}}"
    panels = [
        figure("Monitors", f"count(callscope_scoring_lag_seconds{{{MONITOR}}})"),
        figure("Streams", streams),
        figure("Being scored", f"{scored} / ({streams} > 0)", unit="percentunit"),
        figure("Packets dropped", recent("tap_dropped_packets"), ANY_IS_BAD),
        figure("Windows skipped", recent("skipped_windows"), ANY_IS_BAD),
        figure("Outputs failing", f"sum(callscope_output_failing{{{MONITOR}}}) or vector(0)", ANY_IS_BAD),
        graph(
            "Streams by state",
            {"{{state}}": f"sum by (state) (callscope_streams{{{MONITOR}}})"},
            stacked=True,
            span=8,
        ),
        graph("Windows a second, by method", {"{{method}}": methods}, stacked=True, span=8),
        graph("Scoring lag", each("scoring_lag_seconds"), unit="s", span=8),
        graph("Packets", by_tap("packets"), unit="pps", span=8),
        graph("Dropped by the monitor", by_tap("dropped_packets"), unit="pps", span=8),
        graph("Malformed", by_tap("malformed_packets"), unit="pps", span=8),
        graph("Cores", {"{{instance}}": f"rate(process_cpu_seconds_total[$__rate_interval]) {ours}"}, span=8),
        graph("Memory", {"{{instance}}": f"process_resident_memory_bytes {ours}"}, unit="bytes", span=8),
        graph("Streams without series of their own", each("streams_without_series"), span=8),
        graph(
            "Doubts about the capture",
            {"{{doubt}}": f"sum by (doubt) (callscope_capture_doubt{{{MONITOR}}})"},
        ),
        graph(
            "Errors in the monitor, a minute",
            {name: f"60 * {rate(f'failed_{name}_total', '', MONITOR)}" for name in ("streams", "calls")},
        ),
    ]
    return board("health", "Monitor health", [INSTANCES], panels)


def rules_with_policy():
    """The rules are written by hand, but for each number that is followed by `# policy.NAME`."""
    rules = (ROOT / RULES).read_text()
    return re.sub(r"[\d.]+(?= +# policy\.(\w+))", lambda match: str(getattr(policy, match[1])), rules)


def operator_rules(rules):
    return (
        "# Generated from deploy/prometheus/rules.yml by `make dashboards`.\n"
        "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata:\n  name: callscope\nspec:\n"
        + textwrap.indent(rules, "  ")
    )


def generated_files():
    encoder = JSONEncoder(sort_keys=True, indent=2)
    files = {
        f"dashboards/{make.__name__}.json": encoder.encode(make()) + "\n"
        for make in (fleet, call, health, probes, history)
    }
    rules = rules_with_policy()
    return files | {RULES: rules, "deploy/kubernetes/prometheusrule.yaml": operator_rules(rules)}


if __name__ == "__main__":
    for name, content in generated_files().items():
        (ROOT / name).write_text(content)
