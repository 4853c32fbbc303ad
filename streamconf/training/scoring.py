"""One walk of the corpus that turns its labelled results into the rows that thresholds are fitted on."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamconf.context.calls import Call
from streamconf.context.features import feature
from streamconf.errors import TrainingError
from streamconf.evaluation.truth import is_right
from streamconf.events import Result, Value
from streamconf.measures import Measure
from streamconf.model.context import ContextScorer
from streamconf.model.scorer import INPUTS, MeasureScorer, Scored
from streamconf.training.corpus import Corpus, Visitor
from streamconf.training.options import Options
from streamconf.training.rows import Categories, Rows, column

# What is tried when the user names no feature, with the commonest of the log's own.
_TRIED = ("state", "intent", "duration", "word_count", "caller_rate", "hour")
_OWN_TRIED = 6


class Scoring(NamedTuple):
    """`plain` is the same results under the usual measure. `present` has the inputs that each kind always came with."""

    rows: Rows
    plain: Rows
    present: dict[str, set[str]]


def score_corpus(
    corpus: Corpus,
    scorer: MeasureScorer | ContextScorer,
    usual: MeasureScorer,
    held_out: Mapping[str, deque[Scored]],
    tuned: dict[str, Measure],
    every: Visitor,
    options: Options,
) -> Scoring:
    """Results that the scorer learned from take their `held_out` scores. `every` is shown all results."""
    own = [f"features.{key}" for key, _ in corpus.feature_keys.most_common(_OWN_TRIED) if key]
    names: Sequence[str] = options.by or ([*_TRIED, *own] if options.max_partitions > 1 else [])
    features = [feature(name, tuned) for name in names]
    target, spellings = corpus.target, options.spellings
    records: list[tuple[Any, ...]] = []
    present: dict[str, set[str]] = {}

    def judged(result: Result, by: MeasureScorer | ContextScorer, scored: Scored) -> tuple[float | None, bool, str]:
        rank, score = scored
        return score, rank is not None and is_right(result, target, rank, spellings), by.kind(result)

    def visit(result: Result, call: Call, caller: int) -> None:
        every(result, call, caller)
        heard = result.ok
        plain = scored = usual.score(result, call, target) if heard else (None, None)
        if result.call in held_out:
            scored = held_out[result.call].popleft()
        elif heard and scorer is not usual:
            scored = scorer.score(result, call, target)
        first = judged(result, usual, plain)
        if scorer is usual:
            final = first
        elif scored[0] == plain[0]:  # the same answer, and comparing it with its label is dear
            final = scored[1], first[1], scorer.kind(result)
        else:
            final = judged(result, scorer, scored)
        if scored[0] is not None:
            present[final[2]] = {name for name in present.get(final[2], INPUTS) if INPUTS[name](result)}
        values = [value_of(result, call) for value_of in features]
        records.append((*final, *first, caller, bool(result.sensitive), result.state, *values))

    corpus.walk("Scoring", visit, others=every)
    scores, right, kinds, plain_scores, plain_right, plain_kinds, callers, secret, states, *values = zip(
        *records, strict=True
    )
    found: dict[str, Sequence[Value | None]] = dict(zip(names, values, strict=True))
    for name in options.by:
        if set(found[name]) == {None}:
            raise TrainingError(f"cannot partition by '{name}': no labelled result has a value for it")
    columns = {name: column(values) for name, values in found.items() if options.by or len(set(values)) > 1}
    arrays = np.array(scores, dtype=np.float64), np.array(right), np.array(callers), np.array(secret)
    rows = Rows(*arrays, Categories.of(kinds), Categories.of(states), columns)
    plain = replace(
        rows,
        scores=np.array(plain_scores, dtype=np.float64),
        right=np.array(plain_right),
        kinds=Categories.of(plain_kinds),
        columns={},
    )
    return Scoring(rows, plain, present)
