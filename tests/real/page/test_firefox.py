"""The main views in Debian's Firefox, which Playwright cannot drive, over WebDriver BiDi."""

import asyncio
import itertools

import aiohttp

from monitor.export.page import report_page
from tests.export.made import live, past_call, serving
from tests.harness import require
from tests.real.page.site import history_of, lossy_call

# Gives the text of the first match, and clicks it if it is a link or a button.
USE = """async (selector) => {
    for (let tries = 0; tries < 600 && !document.querySelector(selector); tries++) {
        await new Promise((resolve) => setTimeout(resolve, 50));
    }
    const element = document.querySelector(selector), text = element.textContent;
    if (element.matches("a, button")) element.click();
    return text;
}"""


async def visit(tour):
    """`tour` maps each address to the steps there, each a selector and the text that it should have."""
    async with aiohttp.ClientSession() as http, http.ws_connect("ws://127.0.0.1:9222/session") as socket:
        ids, errors = itertools.count(), []

        async def command(method, **params):
            await socket.send_json({"id": next(ids), "method": method, "params": params})
            while (reply := await socket.receive_json(timeout=120))["type"] == "event":
                errors.extend([reply["params"]["text"]] * (reply["params"]["level"] == "error"))
            assert reply["type"] == "success", reply
            return reply["result"]

        await command("session.new", capabilities={})
        await command("session.subscribe", events=["log.entryAdded"])
        context = (await command("browsingContext.create", type="tab"))["context"]
        for url, steps in tour.items():
            await command("browsingContext.navigate", context=context, url=url, wait="complete")
            for selector, text in steps:
                call = {"functionDeclaration": USE, "arguments": [{"type": "string", "value": selector}]}
                done = await command(
                    "script.callFunction", **call, awaitPromise=True, target={"context": context}
                )
                assert done["type"] == "success" and text in done["result"]["value"], (selector, done)
        assert not errors


def test_the_main_views_work(spawn, tmp_path):
    require("firefox-esr")
    (report := tmp_path / "index.html").write_text(report_page("test", [lossy_call()]), encoding="utf-8")
    (profile := tmp_path / "profile").mkdir()
    options = "--headless", "--profile", profile, "--remote-debugging-port", 9222
    spawn("firefox-esr", *options, env={"HOME": str(tmp_path)}).wait_for_output("WebDriver BiDi listening")
    one_call = [
        ("a.row.call", "Dropouts"),
        ("#findings", "the callee's side"),
        (".hop .arrow.red", "The callee's voice"),
        ("button.red", "Dropouts"),
        ("button[title='Whole call']:enabled", "All"),
        ("svg .label", "Dropouts"),
        (".ladder .arrow", "INVITE"),
    ]
    past = past_call(1, record={"findings": lossy_call().findings, "verdict": "bad"})
    with serving([live(1, 2.5)], history=history_of(tmp_path, [past])) as server:
        lists = [
            ("a.row.call", "2.50"),
            ("h1", "→"),
            ("a[href='#summary']", "Summary"),
            ("a.row.ranking", "100.0%"),
            ("a.row.call", "Dropouts"),
            ("#findings", "Dropouts"),
        ]
        asyncio.run(visit({report.as_uri(): one_call, server.url: lists}))
