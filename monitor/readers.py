"""Reading the values that users type, from TOML or from text, with complaints that name the key."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monitor.errors import InputError

_MAX_TOML_MEGABYTES = 1
_MAX_TOML_DEPTH = 16
# Strings and comments, in which dots and brackets mean nothing, and then the marks that do. A string that is
# left open matches too, so that no text is searched twice.
_TOML_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?|'''
    r"""'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|"""
    r"#[^\n]*|(?P<mark>[][{}.,=\n])",
    re.DOTALL,
)

Reader = Callable[[Any], Any]
"""Checks and converts a TOML value, or the text of a variable or flag. Raises `ValueError` if it cannot."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Put the file, key or variable that is being read in front of any complaint."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def read_limited(file: Path, max_megabytes: int) -> bytes:
    """A whole file. The limit also holds for a pipe or a device, whose size is unknown until it is read."""
    with file.open("rb") as opened:
        content = opened.read((max_megabytes << 20) + 1)
    if len(content) > max_megabytes << 20:
        raise ValueError(f"is over the limit of {max_megabytes} MB")
    return content


def read_toml(file: Path, version: int) -> dict[str, Any]:
    """The file's content, less its optional `version` key, which must match. Call it within `naming`."""
    try:
        document = parse_toml(read_limited(file, _MAX_TOML_MEGABYTES).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text, which TOML requires") from None
    for key in [key for key in document if key.lower() == "version"]:
        if str(found := document.pop(key)) != str(version):
            raise ValueError(f"version: this callscope reads version {version}, not {found!r}")
    return document


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError` for text that is not TOML, or is nested too deeply."""
    _check_depth(text)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}{_pasted_marks(text)}") from None


def _check_depth(text: str) -> None:
    """tomllib recurses into brackets, and its memory grows with the square of a dotted key's length."""
    brackets = dots = 0
    for token in _TOML_TOKEN.finditer(text):
        if mark := token["mark"]:
            dots = dots + 1 if mark == "." else 0
            brackets = max(brackets + (mark in "[{") - (mark in "]}"), 0)
            if brackets + dots > _MAX_TOML_DEPTH:
                line = text.count("\n", 0, token.start()) + 1
                raise ValueError(
                    f"is nested too deeply at line {line}: the limit is {_MAX_TOML_DEPTH} levels"
                )


def _pasted_marks(text: str) -> str:
    """Word processors and web pages put in marks that look like TOML's, or cannot be seen."""
    found = re.search("[\xa0\u200b\u2018\u2019\u201c\u201d]", text)
    return f"; the file holds a {unicodedata.name(found[0]).lower()}" if found else ""


def read_table(table: Mapping[str, Any], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Each value through the reader of its key. Letter case, and dashes for underscores, do not matter."""
    values = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key in values:
            raise ValueError(f"{key} is set twice")
        if key not in readers:
            near = difflib.get_close_matches(key, readers, n=1)
            raise ValueError(f"unknown key {written!r}" + (f"; did you mean {near[0]}?" if near else ""))
        with naming(key):
            values[key] = readers[key](value)
    return values


def as_text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | Path):
        raise ValueError("must be text in quotes")  # The value stays out of the message: it may be a key.
    if not (text := str(value).strip()):
        raise ValueError("must not be empty")
    return text


def as_path(value: Any) -> Path:
    if isinstance(value, str) and min(value, default=" ") < " ":  # As in "C:\new\records".
        raise ValueError(f"{value!r} holds a control character: put a path with backslashes in single quotes")
    return Path(os.path.expanduser(as_text(value)))


def as_switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"must be true or false, not {value!r}")
    return word in ("true", "yes", "on", "1")


def as_number(kind: type[int | float], low: float, high: float) -> Reader:
    def read(value: Any) -> float:
        try:
            if low <= (number := kind(str(value))) <= high:
                return number
        except ValueError:
            pass
        noun = "whole number" if kind is int else "number"
        raise ValueError(f"must be a {noun} from {low} to {high}, not {value!r}")

    return read


def as_tables(name: str, most: int) -> Reader:
    def read(value: Any) -> list[dict[str, Any]]:
        if (
            isinstance(value, list)
            and 0 < len(value) <= most
            and all(isinstance(item, dict) for item in value)
        ):
            return value
        raise ValueError(f"must be from 1 to {most} tables, each headed [[{name}]]")

    return read


def several(read: Reader) -> Reader:
    """A list, or text with commas between the items. One that is given twice counts once."""

    def read_all(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = [item for item in value.split(",") if item.strip()]
        return tuple(dict.fromkeys(map(read, value if isinstance(value, list | tuple) else [value])))

    return read_all
