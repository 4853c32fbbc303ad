"""Training the context scorer: from the corpus to a judge for each mode, and honest scores for its own rows."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from streamconf.context.calls import Call
from streamconf.context.cues import SPEAKER, number
from streamconf.context.features import MEASURED
from streamconf.events import Mode, Result
from streamconf.measures import Measure
from streamconf.model.context import ContextScorer, Judge
from streamconf.model.explain import explain
from streamconf.model.scorer import MeasureScorer, Scored
from streamconf.training.context.examples import Example, example
from streamconf.training.context.judge import Lesson, fit_judge
from streamconf.training.context.senses import Survey, numbers
from streamconf.training.corpus import Corpus
from streamconf.training.measures import answered, tune, values_of
from streamconf.training.options import Options

_EXPLAINED = 200  # results from which the model's reliance on each source is measured
_RELIANCES = 30


class Trained(NamedTuple):
    """`held_out` has, by call, the scores of the labelled results that were learned from, in order."""

    scorer: ContextScorer
    held_out: dict[str, deque[Scored]]
    notes: list[str]


def fit_context(corpus: Corpus, usual: MeasureScorer, options: Options) -> Trained:
    """`usual` has the measure to fall back on. A large corpus lends only some of its calls."""
    corpus = corpus.thinned()
    lessons, order = _lessons(corpus, usual, options)
    with threadpool_limits(1):  # the matrices are too small to share, and one thread always sums in the same order
        fitted = {mode: fit_judge(lesson, options) for mode, lesson in lessons.items()}
    scores = {mode: iter(own.scored) for mode, own in fitted.items()}
    held_out = defaultdict[str, deque[Scored]](deque)
    for call, mode in order:
        held_out[call].append((None, None) if mode is None else next(scores[mode]))

    judges = _with_reliance({mode: own.judge for mode, own in fitted.items()}, corpus, len(order))
    notes = []
    for mode, judge in judges.items():
        which = f" for mode {mode}" * (len(judges) > 1)
        notes.append(f"The confidence{which} comes from {judge.method}.")
        if options.rerank and not judge.senses.rerank:
            notes.append(f"Reranking{which} found no more right answers in cross-validation, and is off.")
    return Trained(ContextScorer(judges), dict(held_out), notes)


def _lessons(
    corpus: Corpus, usual: MeasureScorer, options: Options
) -> tuple[dict[Mode, Lesson], list[tuple[str, Mode | None]]]:
    """Also each labelled result's call, with its mode if it became an example."""
    surveys = defaultdict[Mode, Survey](Survey)
    corpus.walk("Surveying", lambda result, call, caller: surveys[result.mode or "si"].add(result, call, caller))
    lessons = {mode: _lesson(mode, survey, corpus, usual, options) for mode, survey in surveys.items()}
    readers = {
        mode: [number(name, lesson.senses.measures) for name in lesson.numbers if name not in SPEAKER]
        for mode, lesson in lessons.items()
    }
    examples = defaultdict[Mode, list[Example]](list)
    order: list[tuple[str, Mode | None]] = []

    def visit(result: Result, call: Call, caller: int) -> None:
        mode = result.mode or "si"
        usable = result.ok and bool(result.nbest if corpus.target == "text" else result.meanings)
        if usable:
            senses = lessons[mode].senses
            examples[mode].append(
                example(result, call, caller, senses, readers[mode], corpus.target, options.spellings)
            )
        order.append((result.call, mode if usable else None))

    corpus.walk("Gathering evidence", visit)
    spoken = {mode for mode, own in examples.items() if any(e.hearing.candidates[0].key for e in own)}
    order = [(call, mode if mode in spoken else None) for call, mode in order]
    return {mode: lessons[mode]._replace(examples=own) for mode, own in examples.items() if mode in spoken}, order


def _lesson(mode: Mode, survey: Survey, corpus: Corpus, usual: MeasureScorer, options: Options) -> Lesson:
    senses = survey.senses(options.rerank)
    sample = [result for result in answered(corpus.sample, corpus.target) if (result.mode or "si") == mode]
    probe = sample[:: 1 + len(sample) // 200]
    lacking = {name for name, measure in MEASURED.items() if np.isnan(values_of(measure, probe)).all()}
    measures: dict[str, Measure] = {}
    for name in ("posterior", "posterior_word"):
        measures[name] = replace(MEASURED[name], scale=min(senses.scale, 1e6))
    if "lattice" not in lacking:
        scale = tune(MEASURED["lattice"], sample, corpus.target, options).scale
        measures |= {name: replace(MEASURED[name], scale=scale) for name in ("lattice", "lattice_string")}
    fallback = usual.measures.get(mode)
    if fallback is not None:
        measures[fallback.name] = fallback
        lacking.discard(fallback.name)
    names = [*(SPEAKER if mode == "sd" else ()), *(name for name in numbers(senses) if name not in lacking)]
    senses = replace(senses, measures=measures)
    return Lesson([], senses, names, fallback.name if fallback else None, corpus.target, survey.list_size)


def _with_reliance(judges: dict[Mode, Judge], corpus: Corpus, size: int) -> dict[Mode, Judge]:
    effects = {mode: defaultdict[str, float](float) for mode in judges}
    seen, explained = Counter[Mode](), Counter[Mode]()

    def visit(result: Result, call: Call, caller: int) -> None:
        mode = result.mode or "si"
        if mode in judges and result.ok and not result.sensitive:
            if not seen[mode] % (1 + size // _EXPLAINED):
                explained[mode] += 1
                for reason in explain(judges[mode], result, call, corpus.target):
                    effects[mode][reason.source] += abs(reason.effect)
            seen[mode] += 1

    corpus.walk("Weighing the evidence", visit)
    weightiest = {mode: sorted(own.items(), key=lambda pair: -pair[1])[:_RELIANCES] for mode, own in effects.items()}
    return {
        mode: replace(judge, reliance={source: total / explained[mode] for source, total in weightiest[mode]})
        for mode, judge in judges.items()
    }
