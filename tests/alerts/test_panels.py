"""The Fleet dashboard's panels about whole calls. tests/real/test_dashboards.py has the others."""

from tests.alerts.scrapes import Scraped, attempt, call, ends, moved
from tests.captures import Dialog
from tests.real.test_dashboards import CALL_ROWS, queries
from tests.verdict.scenes import Voices, sent, silence


def test_every_panel_about_calls_has_data(data, tmp_path):
    sides, calls = [sent(own) for own in Voices(data / "speech/en_librispeech").conversation(20)], []
    for start in (1, 30):
        pbx, far = ends(1)
        dialog = Dialog(f"call-{pbx.port}", pbx, far)
        calls += dialog.invite(start - 0.1), dialog.bye(start + 20), attempt(2, start, 503)
        calls += moved(sides[0], start, pbx, far), moved(sides[1], start, far, pbx)
    calls += call(3, 1, 70, back=0), call(3, 20, 20, back=3)
    for start in (2, 20):  # A caller who never speaks is a note.
        pbx, far = ends(4)
        dialog = Dialog(f"call-{pbx.port}", pbx, far)
        calls += dialog.invite(start - 0.1), dialog.bye(start + 20)
        calls += moved(sent(silence(20)), start, pbx, far), moved(sides[1], start, far, pbx)
    scraped = Scraped(calls, 1, audio=True)
    panels = queries("fleet", CALL_ROWS.__contains__)
    assert len(panels) > len(CALL_ROWS)
    for _, query in panels:
        scraped.has_data(query)
    scraped.check(tmp_path)
