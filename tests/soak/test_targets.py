import pytest

from monitor.cli.soak.options import TestOptions as Options
from monitor.cli.soak.targets import read_targets
from monitor.errors import InputError

ONE = '[[target]]\nname = "a"\nuri = "sip:600@127.0.0.1"\n'


def read(folder, text):
    (folder / "targets.toml").write_text(text)
    return read_targets(folder / "targets.toml", Options())


def test_a_target_overrides_the_defaults_and_finds_its_files_beside_the_list(tmp_path):
    (tmp_path / "secret").write_text("open sesame\n")
    other = ONE.replace('"a"', '"b"') + 'Interval = 5\nuser = "qa"\npassword-file = "secret"\nmin_mos = 3'
    first, second = read(tmp_path, f"interval = 30\nsrtp = true\n{ONE}{other}")
    assert (first.interval_seconds, second.interval_seconds, second.test.encryption) == (30, 5, "sdes")
    assert [each.test.plan.limits.lowest_mos for each in (first, second)] == [4, 3]
    assert (first.test.account.credentials, second.test.account.credentials.password) == (None, "open sesame")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"headed \[\[target\]\]"),
        (ONE + ONE, "target 2: the name 'a' is taken"),
        ('[[target]]\nname = "a"', "needs a name and a uri"),
        (ONE + "intervall = 1", "did you mean interval"),
        (ONE + 'user = "a"\npassword_variable = "NO_SUCH_VARIABLE"', "no variable of that name"),
        (ONE + 'ca_file = "targets.toml"', "holds no certificate"),
    ],
)
def test_a_bad_list_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
