import json
import re
from dataclasses import fields
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config import READERS, load_settings
from monitor.errors import InputError
from monitor.readers import parse_toml
from monitor.settings import Address, Group, Settings
from monitor.soak.plan import make_plan
from tests.harness import ROOT

MANUAL = ROOT / "docs/configuration.md"


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "callscope.toml").write_text(text, encoding="utf-8", newline="")
        return load_settings(tmp_path / "callscope.toml", **flags)

    return load


def test_every_setting_can_be_read_and_is_in_the_manual():
    names = {field.name for field in fields(Settings)}
    assert names == set(READERS) == set(re.findall(r"^\| `(\w+)` \|", MANUAL.read_text(), re.MULTILINE))


def test_the_manuals_example_loads_also_as_notepad_saves_it(load):
    example = MANUAL.read_text().split("```toml\n")[1].split("```")[0]
    assert load(example).groups
    assert load("\ufeff" + example.replace("\n", "\r\n")) == load(example)


def test_flag_beats_environment_beats_file(load, monkeypatch):
    monkeypatch.setenv("CALLSCOPE_MAX_STREAMS", "20")
    monkeypatch.setenv("CALLSCOPE_MAX_GROUPS", "20")
    settings = load("max_streams = 1\nmax_groups = 1\nMax-Dialogs = 1", max_groups=300, max_dialogs=None)
    assert (settings.max_dialogs, settings.max_streams, settings.max_groups) == (1, 20, 300)


def test_variables_hold_lists_and_tables(monkeypatch):
    monkeypatch.setenv("CALLSCOPE_UDP", "[::1]:5004, 6000-6001")
    monkeypatch.setenv("CALLSCOPE_PAYLOADS", "111=opus,96=L16/16000")
    monkeypatch.setenv("CALLSCOPE_GROUPS", '{lab = {networks = "192.0.2.7/24", ports = [5004]}}')
    monkeypatch.setenv("CALLSCOPE_HISTORY", "No")
    settings = load_settings()
    assert settings.udp == (Address("::1", range(5004, 5005)), Address("127.0.0.1", range(6000, 6002)))
    assert settings.payloads == {111: "opus", 96: "L16/16000"}
    assert settings.groups == (Group("lab", (ip_network("192.0.2.0/24"),), (range(5004, 5005),)),)
    assert not settings.history


def test_paths_in_a_file_are_relative_to_it(load, tmp_path):
    assert load('references = "prompts"').references == (tmp_path / "prompts",)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('interface = "eth0"', "unknown key 'interface'; did you mean interfaces?"),
        ("window_seconds = nan", "window_seconds: must be a number from 1 to 30"),
        ("max_streams = true", "max_streams: must be a whole number"),
        ("hop_seconds = 5", "hop_seconds is longer than window_seconds"),
        ('udp = ["::1:5004"]', "udp: '::1:5004' is ambiguous"),
        ('listen = "127.0.0.1:99999"', "listen: '127.0.0.1:99999' is not HOST:PORT"),
        ('[groups.a]\nnetworks = ["10.0.0.0/33"]', "groups: a: networks: '10.0.0.0/33'"),
        ("[groups.a]\nports = [1]\nhistory = false", "history belongs above the first [table]"),
        ('[payloads]\n111 = "mp3"', "payloads: payload '111=mp3'"),
        ('[payloads]\n111 = "opus"\nHistory = false', "a setting belongs above the first [table]"),
        (r'records = "C:\new\records"', "put a path with backslashes in single quotes"),
        ('listen = "9890-9891"', "listen: '9890-9891' is a range"),
        ("version = 2", "reads version 1, not 2"),
        ("udp =\xa05004", "(at line 1, column 6); the file holds a no-break space"),
        ("filter = \u201cudp\u201d", "the file holds a left double quotation mark"),
        ("udp = ", "callscope.toml: Invalid value"),
        ("udp = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named(load, text, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        load(text)


DEEP = {
    "dotted key": "a." * 20_000 + "a = 1",
    "quoted parts": '"#" . ' * 20_000 + "a = 1",
    "table": "[" + "a." * 20_000 + "a]",
    "inline key": "udp = {" + "a." * 20_000 + "a = 1}",
    "inline tables": "udp = " + "{a.a.a.a.a = " * 300 + "1" + "}" * 300,
    "after a long string": 'token = """\\""" \'\'\' """"\n' + "a." * 20_000 + "a = 1",
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_nesting_is_refused_in_a_configuration_and_a_scenario(load, tmp_path, kind):
    with pytest.raises(InputError, match=r"nested too deeply at line [12]"):
        load(DEEP[kind])
    with pytest.raises(InputError, match="nested too deeply"):
        make_plan({}, tmp_path / "callscope.toml")


@pytest.mark.parametrize("value", ["[" * 5000, "{a = " * 5000, "{" + "a." * 20_000 + "a = 1}"], ids=len)
def test_deep_nesting_is_refused_in_a_variable(monkeypatch, value):
    monkeypatch.setenv("CALLSCOPE_GROUPS", value)
    with pytest.raises(InputError, match="CALLSCOPE_GROUPS: is nested too deeply"):
        load_settings()


@given(st.text("[]{}.#'\"\\\na"))
def test_marks_in_strings_and_comments_are_not_nesting(text):
    text *= 20
    literal, one_line = text.replace("'", ""), text.replace("\n", "")
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    document = f"a = {json.dumps(text)} # {one_line}\nb = '''x{literal}'''\n" + f'c = """x{escaped}"""\n'
    assert parse_toml(document) == {"a": text, "b": f"x{literal}", "c": f"x{text}"}
    with pytest.raises(ValueError, match="nested too deeply"):
        parse_toml(document + "a." * 17 + "a = 1")


def test_an_interface_that_is_named_twice_is_captured_once():
    assert load_settings(interfaces=["eth0", "eth1", "eth0"]).interfaces == ("eth0", "eth1")


@pytest.mark.parametrize("text", ["srtp_keys = [{}]", "[payloads]\ntoken = {}", "[payloads]\nsrtp_key = {}"])
def test_secrets_stay_out_of_messages(load, text):
    with pytest.raises(InputError) as caught:
        load(text.format('"c2VjcmV0"'))
    assert "c2VjcmV0" not in str(caught.value)
    assert "s3cret" not in repr(load('token = "s3cret"'))


SCALARS = st.booleans() | st.integers() | st.floats() | st.text() | st.dates()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
)


@given(VALUES)
def test_any_value_is_taken_or_refused_in_one_line(value):
    for key in READERS:
        try:
            assert isinstance(load_settings(**{key: value}), Settings)
        except InputError as error:
            assert key in str(error) or "hop_seconds" in str(error)
