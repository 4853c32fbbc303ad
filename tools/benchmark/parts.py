"""What is timed in this process: the engine, single measures, the look-up and the threshold search."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from streamconf import Engine, Model
from streamconf.cli.output import say, show_table
from streamconf.context.calls import Calls
from streamconf.evaluation.curves import Curve, curve
from streamconf.events import Hypothesis, Result, Word
from streamconf.measures import llr, variance
from streamconf.model.table import Continuous, Partition, Table
from streamconf.training.search import search
from tools.benchmark.baselines import Learned
from tools.benchmark.workloads import MODELS, Bench
from tools.processes import versus


def _seconds(work: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """Of CPU, at best."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def _each(work: Callable[..., object], *inputs: list) -> None:
    deque(map(work, *inputs), 0)


def engine(bench: Bench) -> None:
    rows = []
    for workload in bench.workloads:
        handlers = [Learned(workload.log, "lightgbm").handle]
        for kind in MODELS:
            handlers.append(Engine(Model.load(workload.model(kind))).handle)
        times = [1e6 * _seconds(_each, handle, workload.events) / workload.results for handle in handlers]
        rows.append([workload.name, f"{times[0]:,.0f}", *(versus(own, times[0]) for own in times[1:])])
    say("Engine.handle on dicts: microseconds of CPU a result")
    show_table(["Calls", "LightGBM", "Table", "Context", "Rerank"], rows)


def parts(bench: Bench) -> None:
    count, draw = 20_000, np.random.default_rng(0)
    names = Result(call="c", nbest=[Hypothesis(f"name {rank}", -270.0 - 3 * rank) for rank in range(7)])
    digits = Result(call="c", words=[Word("six", frames=55, score=-1089.0, filler=-1189.0, cohort=-1224.0)] * 4)
    timed = {"variance, 7-best": (variance, [names] * count), "llr, 4 words": (llr, [digits] * count)}
    for size in (2, 2000):
        root = Continuous("duration", 1.0, list(map(float, range(1, size))), list(range(size)), 0)
        find = Table({"si": root}, [Partition(str(index), 0.5) for index in range(size)]).lookups()["si"]
        results = [Result(call="c", duration=value) for value in draw.uniform(0, size, count).tolist()]
        timed[f"Look-up in {size:,} partitions"] = find, results, [Calls().touch("c")] * count
    show_table(
        ["", "Microseconds"],
        [[name, f"{1e6 * _seconds(_each, *own, repeats=5) / count:.2f}"] for name, own in timed.items()],
    )


def threshold_search(bench: Bench) -> None:
    rows, draw = [], np.random.default_rng(0)
    for results, partitions in ((10_000, 8), (10_000, 100), (100_000, 8), (100_000, 1000)):
        curves = []
        for lean in draw.normal(0, 1, partitions):
            scores = draw.normal(0.5, 1.5, results // partitions)
            curves.append(curve(scores, draw.random(len(scores)) < 1 / (1 + np.exp(-scores - lean))))
        allowed, found = results // 20, []
        theirs = _seconds(lambda *problem: found.append(_highs(*problem)), curves, allowed)  # noqa: B023
        ours = _seconds(search, curves, allowed, repeats=3)
        optimum = sum(int(own.ca[pick]) for own, pick in zip(curves, search(curves, allowed), strict=True))
        rows.append(
            [
                f"{results:,}",
                f"{partitions:,}",
                f"{1000 * theirs:,.0f}",
                versus(1000 * ours, 1000 * theirs, 1),
                optimum == found[0],
            ]
        )
    say("The threshold search, in milliseconds")
    show_table(["Results", "Partitions", "HiGHS", "Ours", "Same optimum"], rows, labels=0)


def _highs(curves: list[Curve], allowed: int) -> int:
    """One binary variable for each point within the budget, and one point for each curve."""
    within = [own.fa <= allowed for own in curves]
    ca = np.concatenate([own.ca[kept] for own, kept in zip(curves, within, strict=True)])
    fa = np.concatenate([own.fa[kept] for own, kept in zip(curves, within, strict=True)])
    owner = np.repeat(np.arange(len(curves)), [kept.sum() for kept in within])
    one_each = LinearConstraint(sparse.csr_array((np.ones(len(ca)), (owner, np.arange(len(ca))))), 1, 1)
    limits = [one_each, LinearConstraint(fa, 0, allowed)]
    return round(-milp(-ca, constraints=limits, integrality=1, bounds=(0, 1), options={"mip_rel_gap": 0}).fun)
