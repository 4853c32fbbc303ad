import tempfile
from pathlib import Path

import click

from tools.benchmark import lattices, offline, parts, serving
from tools.benchmark.workloads import Bench

SECTIONS = {
    "sidecar": serving.sidecar,
    "engine": parts.engine,
    "round-trip": serving.round_trip,
    "start-up": serving.start_up,
    "parts": parts.parts,
    "lattices": lattices.lattices,
    "search": parts.threshold_search,
    "commands": offline.commands,
}


@click.command()
@click.argument("data", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(list(SECTIONS)), help="Run just this section. Repeatable.")
@click.option("--workload", multiple=True, help="Use just the workloads whose names hold this. Repeatable.")
@click.option("--results", multiple=True, default=[10_000, 100_000, 1_000_000], help="Sizes of the commands' logs.")
@click.option("--rounds", default=3, help="Of each sidecar, whose median is taken.")
def main(
    data: Path | None, only: tuple[str, ...], workload: tuple[str, ...], results: tuple[int, ...], rounds: int
) -> None:
    """Time streamconf beside what a team would write in its place, on synthetic calls, and on DATA/dstc2 if given.

    A ratio above 1 is in streamconf's favour. All of it takes about 40 minutes on an idle machine.
    """
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), data, workload, results, rounds)
        for name in only or SECTIONS:
            SECTIONS[name](bench)


main()
