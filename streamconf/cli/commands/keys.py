from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("peers", nargs=-1, metavar="[PEER]...")
def keys(folder: Path, peers: tuple[str, ...]) -> None:
    """Make CURVE keys for TCP: the sidecar's, and an allowed pair for each PEER, such as `dialog`.

    Run it again to add peers. It never replaces a key.
    """
    from streamconf.cli.output import note, say
    from streamconf.sidecar.zeromq.keys import ALLOWED, allowed_keys, make_keys

    if not peers and not allowed_keys(folder):
        peers = ("client",)
    for file in make_keys(folder, list(peers)):
        say(str(file))
    note(f"Serve with --keys {folder}; a running sidecar reads {folder / ALLOWED} again on SIGHUP.")
    for name in peers:
        note(f"Move {folder / name}.key_secret to that peer, and give it as its `key`.")
