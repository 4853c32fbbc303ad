import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from streamconf.cli.logs import FILE
from streamconf.sidecar.settings import ABOUT, WITH_THRESHOLD, ServiceSettings

_FLAGS = {"ignore_callers": "ignore-caller"}  # as the other commands spell it


def _option(name: str) -> click.Option:
    about, flag = ABOUT[name], _FLAGS.get(name, name.replace("_", "-"))
    if about.kind is bool:
        return click.Option([f"--{flag}/--no-{flag}", name], help=about.help, show_default=False)
    if about.kind is list:
        return click.Option([f"--{flag}", name], multiple=True, metavar=about.metavar, help=f"{about.help} Repeatable.")
    kind = click.Choice(about.kind) if isinstance(about.kind, tuple) else str if about.kind is Path else about.kind
    default = getattr(ServiceSettings, name)
    return click.Option([f"--{flag}", name], type=kind, default=default, metavar=about.metavar, help=about.help)


_MODEL_FIRST = sorted(ABOUT, key=lambda name: name not in ("model", *WITH_THRESHOLD))


@click.command(params=[_option(name) for name in _MODEL_FIRST if not ABOUT[name].secret])
@click.option("--config", type=FILE, envvar="STREAMCONF_CONFIG", help="A TOML file of these settings.")
def serve(config: Path | None, **options: Any) -> None:
    """Decide results as they come, until SIGTERM or Ctrl-C.

    A flag such as --key-file overrides the variable STREAMCONF_KEY_FILE, which overrides key_file in the --config file.
    """
    import asyncio

    from streamconf.sidecar.daemon.config import read_settings
    from streamconf.sidecar.daemon.log import logging_to
    from streamconf.sidecar.daemon.service import run

    source = click.get_current_context().get_parameter_source
    flags = {name: value for name, value in options.items() if source(name) is ParameterSource.COMMANDLINE}
    settings = read_settings(config, os.environ, flags)
    with logging_to(2, settings.log_format, settings.log_level):
        asyncio.run(run(settings))
