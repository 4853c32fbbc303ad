import os
import sys
from pathlib import Path

import click

from streamconf.cli.logs import FILE


@click.command()
@click.argument("caller")
@click.option("--config", type=FILE, envvar="STREAMCONF_CONFIG", help="The sidecar's TOML file.")
@click.option("--state", metavar="FOLDER", help="As given to serve.")
@click.option("--store", metavar="URL", help="As given to serve.")
@click.option("--key-file", metavar="FILE", help="As given to serve.")
@click.option("--journal", metavar="FOLDER", help="As given to serve: name the files that hold the caller's calls.")
def forget(caller: str, config: Path | None, **options: str | None) -> None:
    """Delete one caller's history, whether or not a sidecar is running.

    CALLER is the id exactly as results give it. With -, it is read from standard input, and stays out of the shell's
    history. Exits with 1 if the store held nothing under that id.
    """
    from streamconf.cli.output import note, say
    from streamconf.sidecar.daemon.config import read_settings
    from streamconf.sidecar.storage.forgetting import forget_caller

    if caller == "-":
        caller = sys.stdin.buffer.read().decode("utf-8-sig", "replace").rstrip("\r\n")
    if "\n" in caller:
        raise click.UsageError("give one caller id, on one line")
    flags = {name: value for name, value in options.items() if value is not None}
    # Read as `serve` would read them, which insists on a model and an endpoint.
    settings = read_settings(config, os.environ, {**flags, "model": "unused", "requests": "unused"})
    found, journalled = forget_caller(caller, settings)

    say("The caller's history is deleted." if found else "No history is kept under that id; it must match exactly.")
    if settings.store is not None:
        note("The server's snapshots and append-only file hold what was deleted until it next rewrites them.")
    if settings.journal is None:
        note("Journals are not changed; --journal names the files that hold the caller's calls.")
    elif journalled:
        note("These journal files hold the caller's calls until they rotate away. Any of them can be deleted now:")
        for path in journalled:
            say(str(path))
    else:
        note("The journal holds none of the caller's calls.")
    if not found:
        raise click.exceptions.Exit(1)
