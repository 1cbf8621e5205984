"""The shared history's deployment files, dashboard and documented SQL."""

import json
import os
import subprocess
from contextlib import closing

import kubernetes_validate
import yaml

from monitor.config import load_settings
from monitor.store.postgres import SharedHistory
from monitor.store.schema import metadata
from tests.export.made import past_call
from tests.harness import ROOT
from tests.manual import blocks
from tests.test_deployment import DEPLOY, load, parsed, run


def test_grafanas_role_can_run_the_dashboard_and_the_manuals_query(postgres):
    services = load(ROOT / "docker-compose.yml")["services"]
    secrets = {
        "HISTORY_PASSWORD": "it's",
        "HISTORY_READER_PASSWORD": "reading",
        "PGHOST": str(postgres.folder),
    }
    postgres.sql("ALTER ROLE callscope RENAME TO tests")
    try:
        subprocess.run([DEPLOY / "postgres/roles.sh"], env=os.environ | secrets, check=True)
    finally:
        postgres.sql("ALTER ROLE callscope RENAME TO compose; ALTER ROLE tests RENAME TO callscope")
    with closing(
        SharedHistory(f"postgresql://compose:it's@/callscope?host={postgres.folder}", "a", "a", 1)
    ) as kept:
        failed = past_call(4, record={"verdict": "failed", "status": 503})
        kept.write(
            [past_call(1), past_call(2, 3.0, cause="noise"), past_call(3, 2.0, cause="dropouts"), failed], []
        )

    [source] = load(DEPLOY / "grafana/history.yml")["datasources"]
    assert source["secureJsonData"]["password"].removeprefix("$") in services["grafana"]["environment"]
    reader = f"postgresql://{source['user']}:reading@/{source['jsonData']['database']}?host={postgres.folder}"
    panels = json.loads((ROOT / "dashboards/history.json").read_text())["panels"]
    queries = [panel["targets"][0]["rawSql"].replace("$__timeFilter", "now() >= ") for panel in panels]
    assert [[row[-1] for row in postgres.sql(query, reader)] for query in queries] == [
        ["id-3", "id-2"],
        ["id-4"],
    ]
    [query] = blocks(ROOT / "docs/history-tables.md", "sql")
    assert postgres.sql(query, reader) == [("trunk", "dropouts", 1)]


def test_every_table_and_plain_column_is_documented():
    page = (ROOT / "docs/history-tables.md").read_text()
    columns = [column.name for name in ("calls", "findings", "labels") for column in metadata.tables[name].c]
    assert [name for name in (*metadata.tables, *columns) if f"`{name}`" not in page] == []


def test_the_compose_profile_serves_the_history():
    run("docker-compose", "--profile", "history", "config", "--quiet")
    serve = load(ROOT / "docker-compose.yml")["services"]["serve"]
    assert serve["ports"][0].endswith(parsed(serve["command"])["listen"].rpartition(":")[2])
    assert load_settings(history_url=serve["environment"]["CALLSCOPE_HISTORY_URL"]).history_url
    assert "/src[postgres]" in (ROOT / "Dockerfile").read_text()


def test_kubernetes_manifests_fit_the_schema_and_each_other():
    folder = DEPLOY / "kubernetes-history"
    files = (folder / name for name in load(folder / "kustomization.yaml")["resources"][1:])
    items = {
        (own["kind"], own["metadata"]["name"]): own
        for file in files
        for own in yaml.safe_load_all(file.read_text())
    }
    for item in items.values():
        kubernetes_validate.validate(item, "1.33", strict=True)
    for kind, name in [("StatefulSet", "postgres"), ("Deployment", "callscope-history")]:
        pod = items[kind, name]["spec"]["template"]
        assert items["Service", name]["spec"]["selector"] == pod["metadata"]["labels"]
    [serve], [monitor] = (
        own["spec"]["containers"] for own in (pod, load(folder / "monitors.yaml")["spec"]["template"])
    )
    assert parsed(serve["args"])["listen"] and monitor["env"] == serve["env"][:2]
