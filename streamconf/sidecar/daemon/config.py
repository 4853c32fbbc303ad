"""The settings of `serve`: a TOML file, then STREAMCONF_* variables, then flags, each overriding the one before."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import msgspec

from streamconf.errors import SetupError
from streamconf.sidecar.settings import ABOUT, WITH_THRESHOLD, ServiceSettings

PREFIX = "STREAMCONF_"

_EXPECTED = {
    str: "text in quotes",
    Path: "a path in quotes",
    list: "text in quotes, or a list of such",
    float: "a number",
    int: "a whole number",
    bool: "true or false",
}
_SHAPES: dict[object, object] = {Path: str, list: str | list[str]}
# A setting that is given puts aside these of an earlier layer, with which it could not stand.
_RIVALS = {
    "model": WITH_THRESHOLD,
    "threshold": ["model"],
    "http_token": ["http_token_file"],
    "http_token_file": ["http_token"],
}
_SWITCH = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def read_settings(file: Path | None, environment: Mapping[str, str], flags: Mapping[str, Any]) -> ServiceSettings:
    """An empty value puts a setting back to its default, and a list replaces an earlier one whole."""
    chosen: dict[str, Any] = {}
    for layer in (_from_file(file) if file else {}, _from_environment(environment), flags):
        given = {name: value for name, value in layer.items() if value not in ("", [""], ("",))}
        rivals = [rival for name in given for rival in _RIVALS.get(name, ())]
        chosen = {name: value for name, value in chosen.items() if name not in (*layer, *rivals)} | given
    return ServiceSettings(**chosen)


def _from_file(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}") from None
    except UnicodeError:
        raise SetupError(f"{file} is not UTF-8, as TOML must be: save it as that") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{file} is not valid TOML: {error}") from None
    values = {}
    for name, value in table.items():
        if isinstance(value, dict):
            raise SetupError(f"{file}: there are no sections such as [{name}]; write every setting at the top")
        if name not in ABOUT:
            advice = f"did you mean `{near}`?" if (near := _nearest(name, 0.6)) else "see `streamconf serve --help`"
            raise SetupError(f"{file}: there is no setting {name!r}; {advice}")
        values[name] = _converted(name, value, f"{file}: `{name}`", strict=True)
        if ABOUT[name].kind is Path and value:  # a service's working folder is nothing to go by
            values[name] = file.parent / value
    return values


def _from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for variable, text in environment.items():
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX) or name == "config":
            continue
        if name not in ABOUT:
            # Only slips are refused: Kubernetes, for one, sets STREAMCONF_PORT for a service of that name.
            if near := _nearest(name, 0.8):
                raise SetupError(f"there is no setting {variable}; did you mean {PREFIX}{near.upper()}?")
            continue
        value: object = text.strip()
        if text and ABOUT[name].kind is list:
            value = [part.strip() for part in text.split(",") if part.strip()]
        elif ABOUT[name].kind is bool:
            value = _SWITCH.get(text.lower(), value)
        values[name] = _converted(name, value, variable, strict=False)
    return values


def _converted(name: str, value: object, where: str, *, strict: bool) -> Any:
    """The error does not quote the value, which may be a password or a caller's id."""
    kind = ABOUT[name].kind
    shape: Any = Literal[kind] if isinstance(kind, tuple) else _SHAPES.get(kind, kind)
    expected = f"one of {', '.join(kind)}" if isinstance(kind, tuple) else _EXPECTED[kind]
    if "\\x00" in repr(value):
        raise SetupError(f"{where} holds a null character")
    try:
        return value if value == "" else msgspec.convert(value, shape, strict=strict)
    except msgspec.ValidationError:
        raise SetupError(f"{where} must be {expected}") from None


def _nearest(name: str, cutoff: float) -> str | None:
    return next(iter(get_close_matches(name.lower(), ABOUT, 1, cutoff)), None)
