"""A model, shown to a person."""

from streamconf.cli.output import percent, say, show_table
from streamconf.model import Model
from streamconf.model.context import ContextScorer
from streamconf.model.provenance import Point, Provenance, Showing

_RELIANCES = 15


def show_model(model: Model) -> None:
    """What it judges and promises, its thresholds, and how they did beside a single one."""
    made, policy = model.provenance, model.policy
    say(f"Model {model.id} judges each result's {model.target} by: {model.scorer}")
    at_once = "" if policy.reject_below is None else f", or at once under {policy.reject_below:g}"
    say(f"It rejects after {policy.max_reprompts} reprompts in a row{at_once}.")
    for kind, inputs in model.requires.items():
        which = f" in {kind} mode" * (len(model.requires) > 1)
        say(f"It accepts no result{which} without {', '.join(inputs)}, which every training result had.")
    if made is not None:
        _show_promise(made)
    say()
    band = any(partition.confirm is not None for partition in model.table.partitions)
    show_table(
        ["Partition", "Threshold", *["Confirm from"] * band, "Results", "Right accepts", "False accepts"],
        [
            [p.name, _limit(p.threshold), *[_limit(p.confirm)] * band, f"{p.results:,}", f"{p.ca:,}", f"{p.fa:,}"]
            for p in model.table.partitions
        ],
    )
    if made is not None:
        _show_comparison(model, made)
        for line in made.notes:
            say(line)
        say()


def show_curve(model: Model) -> None:
    """What other budgets would buy, with the same partitions."""
    if (made := model.provenance) is None:
        return
    budgets = (0.01, 0.02, 0.05, 0.1, 0.2)
    best = [max(point.ca for point in made.curve if point.fa <= rate * made.results) for rate in budgets]
    show_table(
        ["In training, at FA/all up to", *(percent(rate, 0) for rate in budgets)],
        [["CA/all", *(percent(ca / made.results) for ca in best)]],
    )


def show_reliance(model: Model) -> None:
    """What the score rests on, the weightiest first."""
    if not isinstance(model.scorer, ContextScorer):
        return
    for mode, judge in model.scorer.judges.items():
        which = f" ({mode})" * (len(model.scorer.judges) > 1)
        ranked = sorted(judge.reliance.items(), key=lambda pair: -pair[1])
        rows = [[source, "#" * round(20 * effect / ranked[0][1]), f"{effect:.2f}"] for source, effect in ranked]
        show_table([f"It relies on{which}", "", "Mean effect on log odds"], rows[:_RELIANCES], labels=2)


def _show_promise(made: Provenance) -> None:
    right = percent(made.right / made.results)
    say(f"It was trained on {made.results:,} labelled results from {made.callers:,} callers (or calls, without ids).")
    say(f"Of those results, silent ones included, {right} have a right answer.")
    for budget in made.budgets:
        where = f" in the state '{budget.state}'" if budget.state is not None else ""
        where = where or " in other states" * (len(made.budgets) > 1)
        fitted = f"fitted to at most {budget.allowed:,} false accepts in {budget.results:,} results"
        promise = "no margin" if made.certainty is None else f"certainty {made.certainty:g}"
        say(f"Limit on FA/all{where}: {100 * budget.max_fa:g}%, with {promise}; {fitted}.")
    if made.max_false_confirms is not None:
        say(f"Limit on wrong answers put to the caller: {100 * made.max_false_confirms:g}% of all results.")


def _show_comparison(model: Model, made: Provenance) -> None:
    def cells(point: Point | None) -> list[str]:
        counts = (point.ca, point.fa) if point else ()
        return [f"{percent(count / made.results)} ({count:,})" for count in counts] or ["-", "-"]

    def row(name: str, showing: Showing) -> list[str]:
        return [name, *cells(showing.training), *cells(showing.validated)]

    rows = [row("This table", made.table), row("One threshold", made.single)]
    if made.baseline is not None and made.baseline.scorer != model.scorer:
        rows.append(row(f"One threshold on {made.baseline.scorer}", made.baseline.showing))
    show_table(["", "Training CA/all", "FA/all", "Cross-validated CA/all", "FA/all"], rows)


def _limit(threshold: float | None) -> str:
    return "never" if threshold is None else f"{threshold:.4g}"
