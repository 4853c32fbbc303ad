"""Forward-backward beside a plain one, and the longest that a lattice can hold up an event loop.

Synthetic lattices of several shapes are always timed. With real data, so are its smallest, median and largest, and the
largest chained ten times. Times are CPU times, the best of several runs.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from time import thread_time

import click
import numpy as np
from msgspec.structs import replace

from streamconf.cli.output import show_table
from streamconf.events import MAX_LINKS, Hypothesis, Lattice, Result, decode, encode
from streamconf.formats.slf import read_slf
from streamconf.measures.lattice import best_path, link_posteriors, prepare
from tools.benchmark.workloads import Bench

RUNS = 3


def plain_posteriors(lattice: Lattice, logaddexp: Callable[[float, float], float]) -> list[float]:
    """Forward-backward as the textbook has it: dictionaries, a topological order and `logaddexp`."""
    leaving, waiting = defaultdict(list), defaultdict(int)
    links = list(zip(lattice.source, lattice.target, lattice.acoustic, strict=True))
    for source, target, weight in links:
        leaving[source].append((target, weight))
        waiting[target] += 1
    order = [node for node in leaving if not waiting[node]]
    alpha = defaultdict(lambda: -math.inf, {lattice.start: 0.0})
    for node in order:
        for target, weight in leaving[node]:
            alpha[target] = logaddexp(alpha[target], alpha[node] + weight)
            waiting[target] -= 1
            if not waiting[target]:
                order.append(target)
    beta = defaultdict(lambda: -math.inf, {lattice.end: 0.0})
    for node in reversed(order):
        for target, weight in leaving[node]:
            beta[node] = logaddexp(beta[node], weight + beta[target])
    total = alpha[lattice.end]
    return [math.exp(alpha[source] + weight + beta[target] - total) for source, target, weight in links]


def python_logaddexp(a: float, b: float) -> float:
    """Several times as fast on single numbers as numpy's, and so the harder one to beat."""
    if a < b:
        a, b = b, a
    return a if b == -math.inf else a + math.log1p(math.exp(b - a))


def synthetic(links: int, nodes: int, reach: int) -> Lattice:
    """A chain of nodes, with the remaining links going up to `reach` nodes ahead, in shuffled order."""
    rng = random.Random(0)
    sources = [*range(nodes - 1), *rng.choices(range(nodes - 1), k=links - nodes + 1)]
    targets = [*range(1, nodes), *(min(node + rng.randint(1, reach), nodes - 1) for node in sources[nodes - 1 :])]
    order = rng.sample(range(links), links)
    return Lattice(
        source=[sources[link] for link in order],
        target=[targets[link] for link in order],
        word=[f"w{rng.randrange(500)}" for _ in order],
        acoustic=[-rng.uniform(1, 3) * (targets[link] - sources[link]) for link in order],
        times=[node / 100 for node in range(nodes)],
        start=0,
        end=nodes - 1,
    )


def chained(lattice: Lattice, copies: int) -> Lattice:
    """The lattice `copies` times over, each joined to the next by an empty link."""
    shifts = [copy * len(lattice.times) for copy in range(copies)]
    return Lattice(
        source=[node + shift for shift in shifts for node in lattice.source] + [lattice.end + s for s in shifts[:-1]],
        target=[node + shift for shift in shifts for node in lattice.target] + [lattice.start + s for s in shifts[1:]],
        word=lattice.word * copies + [""] * (copies - 1),
        acoustic=lattice.acoustic * copies + [0.0] * (copies - 1),
        times=[time + copy * max(lattice.times) for copy in range(copies) for time in lattice.times],
        start=lattice.start,
        end=lattice.end + shifts[-1],
    )


def _cases(data: Path | None) -> Iterator[tuple[str, Lattice]]:
    if data:
        real = sorted(map(read_slf, (data / "lattices").glob("*.slf.gz")), key=lambda lattice: len(lattice.source))
        if not real:
            raise click.UsageError(f"{data / 'lattices'} holds no .slf.gz files")
        real = [replace(lattice, acoustic=[score / 20 for score in lattice.acoustic]) for lattice in real]
        yield from [("smallest file", real[0]), ("median file", real[len(real) // 2]), ("largest file", real[-1])]
        yield "largest file, ten times", chained(real[-1], 10)
    for links in (200, 2_000, 20_000, MAX_LINKS):
        yield "synthetic", synthetic(links, links // 8, 40)
    yield "synthetic, no times", replace(synthetic(MAX_LINKS, MAX_LINKS // 8, 40), times=None)
    yield "synthetic, one path", synthetic(MAX_LINKS, MAX_LINKS + 1, 1)
    yield "synthetic, two nodes", synthetic(MAX_LINKS, 2, 1)


def seconds(job: Callable[[], object], repeats: int) -> float:
    began = thread_time()
    for _ in range(repeats):
        job()
    return (thread_time() - began) / repeats


def slices(lattice: Lattice, answer: str) -> list[float]:
    """How long each slice takes of the work on an answer's word posteriors."""
    result = Result(call="benchmark", nbest=[Hypothesis(answer)], lattice=replace(lattice))
    clock = [thread_time(), *(thread_time() for _ in chain(prepare(result), [None]))]
    return np.diff(clock).tolist()


def measure(lattice: Lattice) -> list[str]:
    links = len(lattice.source)
    jobs = [partial(link_posteriors, lattice)]
    jobs += [partial(plain_posteriors, lattice, logaddexp) for logaddexp in (np.logaddexp, python_logaddexp)]
    np.testing.assert_allclose(jobs[0](), jobs[-1](), atol=1e-5)
    ours, *plain = np.min([[seconds(job, 1 + 10_000 // links) for job in jobs] for _ in range(RUNS)], axis=0)
    answer = " ".join(word.word for word in best_path(lattice)[:5000])
    runs = [slices(lattice, answer) for _ in range(RUNS)]
    decoding = partial(decode, encode(Result(call="benchmark", lattice=lattice)))
    return [
        f"{links:,}",
        f"{ours * 1e3:.2f}",
        f"{ours / links * 1e6:.2f}",
        *(f"{theirs / ours:.1f}" for theirs in plain),
        f"{min(map(sum, runs)) * 1e3:.1f}",
        f"{max(map(max, runs)) * 1e3:.1f}",
        f"{min(seconds(decoding, 1) for _ in range(RUNS)) * 1e3:.1f}",
    ]


def lattices(bench: Bench) -> None:
    headers = ["Lattice", "Links", "Link posteriors, ms", "µs a link", "Gain on plain, numpy", "Gain on plain, math"]
    headers += ["Word posteriors, ms", "Longest slice of any run, ms", "Decoding, ms"]
    show_table(headers, [[name, *measure(lattice)] for name, lattice in _cases(bench.data)])
