"""The kinds of panel and variable that the dashboards are made of."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from monitor.results import SATISFACTION

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")

_COLOURS = ("green", "light-green", "yellow", "orange", "red", "dark-red")
MOS_STEPS = [(lowest, colour) for (lowest, _), colour in zip(SATISFACTION, _COLOURS, strict=True)][::-1]
ANY_IS_BAD = [(0, "green"), (1, "red")]
NEUTRAL = [(0, "text")]


def board(name, title, variables, panels):
    built = (
        dashboard.Dashboard(f"callscope: {title}")
        .uid(f"callscope-{name}")
        .tags(["callscope"])
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("callscope")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["callscope"])
            .keep_time(True)
        )
        .variables(
            [dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"), *variables]
        )
    )
    for number, panel in enumerate(panels, 1):
        if isinstance(panel, dashboard.Row):
            built.with_row(panel.id(number))
        else:
            built.with_panel(panel.id(number).datasource(SOURCE))
    return built.build()


def row(title):
    """A heading for the panels that follow."""
    return dashboard.Row(title)


def variable(label, series, *, several=True):
    """A choice among the values that `label` has in `series`."""
    built = (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    if not several:
        return built
    everything = model.VariableOption(selected=True, text="All", value="$__all")
    return built.multi(True).include_all(True).all_value(".*").current(everything)


def figure(title, query, steps=NEUTRAL, *, unit="none", decimals=0):
    return (
        stat.Panel()
        .title(title)
        .with_target(_query(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_thresholds(steps))
        .unit(unit)
        .decimals(decimals)
        .span(4)
        .height(4)
    )


def graph(title, queries, *, unit="none", stacked=False, span=12):
    """`queries` maps each legend to its expression."""
    targets = [
        _query(query, letter).legend_format(legend).range()
        for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]
    panel = (
        timeseries.Panel()
        .title(title)
        .targets(targets)
        .legend(common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .unit(unit)
        .min(0)
        .span(span)
        .height(8)
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL)).fill_opacity(60)
    return panel


def mos_graph(title, queries, *, span=12):
    bands = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.AREA)
    panel = graph(title, queries, span=span).min(1).max(5).decimals(2).line_width(2)
    return panel.thresholds(_thresholds(MOS_STEPS)).thresholds_style(bands)


def histogram(title, query):
    return (
        heatmap.Panel()
        .title(title)
        .with_target(_query(query).format(PromQueryFormat.HEATMAP).legend_format("{{le}}").range())
        .calculate(False)
        .color(heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Blues").steps(64))
        .filter_values(heatmap.FilterValueRange().le(1e-9))
        .cell_gap(1)
        .max_data_points(120)
        .span(12)
        .height(8)
    )


def listing(title, query, *, height=10):
    """A row for each series, with its labels as columns."""
    return (
        table.Panel()
        .title(title)
        .with_target(_query(query).format(PromQueryFormat.TABLE).instant())
        .override_by_name("Time", [setting("custom.hidden", True)])
        .span(24)
        .height(height)
    )


def mos_listing(title, query, link):
    """A listing whose value is a MOS, worst first, and leads to `link`."""
    mos = [
        setting("displayName", "MOS"),
        setting("decimals", 2),
        setting("thresholds", _thresholds(MOS_STEPS).build()),
        setting("custom.cellOptions", {"type": "color-background"}),
    ]
    return (
        listing(title, query)
        .override_by_name("Value", mos)
        .data_links([dashboard.DashboardLink("Show this stream").url(link)])
        .sort_by([common.TableSortByFieldState().display_name("MOS").desc(False)])
    )


def setting(name, value):
    return model.DynamicConfigValue(name, value)


def _query(expression, letter="A"):
    return prometheus.Dataquery().datasource(SOURCE).ref_id(letter).expr(expression)


def _thresholds(steps):
    # Grafana's first step has no lower limit.
    built = [model.Threshold(value if index else None, colour) for index, (value, colour) in enumerate(steps)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(built)
