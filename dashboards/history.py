"""The dashboard over the shared history, which reads PostgreSQL and not Prometheus."""

from grafana_foundation_sdk.builders import dashboard, table
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models.dashboard import VariableOption

from dashboards.panels import setting

PLUGIN = "grafana-postgresql-datasource"
SOURCE = styles.DataSourceRef(type_val=PLUGIN, uid="${history}")
PAGE = "http://localhost:9891"
WORST_CALLS = """\
SELECT calls.started_at AS "Started", calls.seconds AS "Length", caller AS "From", callee AS "To",
  verdict AS "Verdict", mos AS "MOS", kind AS "Finding", group_name AS "At fault",
  summary AS "What happened", monitor AS "Monitor", id
FROM (
  SELECT * FROM calls WHERE verdict IN ('bad', 'poor') AND $__timeFilter(ended_at)
  ORDER BY verdict, worst_mos, ended_at DESC LIMIT 100
) calls LEFT JOIN (SELECT * FROM findings WHERE position = 0) worst USING (id)
ORDER BY verdict, worst_mos, ended_at DESC"""
FAILED_CALLS = """\
SELECT started_at AS "Started", caller AS "From", callee AS "To", status AS "Status",
  monitor AS "Monitor", id
FROM calls WHERE verdict = 'failed' AND $__timeFilter(ended_at)
ORDER BY ended_at DESC LIMIT 100"""


class _Sql(Builder):
    """The SDK has no builder for this data source."""

    def __init__(self, text):
        self._text = text

    def build(self):
        return {"refId": "A", "editorMode": "code", "format": "table", "rawQuery": True, "rawSql": self._text}


def history():
    link = (
        dashboard.DashboardLink("Open this call")
        .url("${page:raw}/#id=${__data.fields.id}")
        .target_blank(True)
    )
    built = (
        dashboard.Dashboard("callscope: Worst calls")
        .uid("callscope-history")
        .tags(["callscope"])
        .time("now-24h", "now")
        .refresh("1m")
        .variables(
            [
                dashboard.DatasourceVariable("history").label("History").type(PLUGIN),
                dashboard.TextBoxVariable("page")
                .label("callscope serve")
                .default_value(PAGE)
                .current(VariableOption(selected=True, text=PAGE, value=PAGE)),
            ]
        )
    )
    for number, (title, query) in enumerate(
        {"Worst calls": WORST_CALLS, "Failed calls": FAILED_CALLS}.items(), 1
    ):
        built.with_panel(
            table.Panel()
            .id(number)
            .title(title)
            .datasource(SOURCE)
            .with_target(_Sql(query))
            .override_by_name("Started", [setting("links", [link.build()])])
            .override_by_name("Length", [setting("unit", "s")])
            .override_by_name("MOS", [setting("decimals", 2)])
            .override_by_name("id", [setting("custom.hidden", True)])
            .span(24)
            .height(14)
        )
    return built.build()
