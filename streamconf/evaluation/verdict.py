"""An evaluation's conclusions in words, the same for the terminal, the report and a CI job."""

from typing import Literal, NamedTuple

from streamconf.evaluation.comparison import Comparison, Difference
from streamconf.evaluation.figures import Evaluation
from streamconf.evaluation.intervals import MIN_CALLERS
from streamconf.evaluation.tallies import BudgetTally, Interval
from streamconf.plural import counted

Tone = Literal["good", "unsure", "bad"]

_BUDGET: dict[str, tuple[Tone, str]] = {
    "kept": ("good", "Budget kept{}"),
    "over": ("unsure", "Over budget{}, within chance"),
    "broken": ("bad", "Budget broken{}"),
}


class Finding(NamedTuple):
    tone: Tone
    headline: str
    detail: str

    def __str__(self) -> str:
        return f"{self.headline}. {self.detail}"


def findings(evaluation: Evaluation) -> list[Finding]:
    """Whether each budget held, and what the model gains over one threshold and over any other model."""
    found = [_budget(budget, evaluation) for budget in evaluation.budgets]
    if evaluation.baseline:
        found.append(_gain(evaluation.baseline, "one threshold"))
    if evaluation.against:
        found.append(_rival(evaluation.against))
    return found


def failures(evaluation: Evaluation, *, clear: bool = True) -> list[Finding]:
    """The budgets exceeded, and any loss to the `against` model; if `clear`, only where chance cannot explain it.

    False accepts within a budget are there to be spent, so more of them are a loss only for a model that has none.
    """
    failed = ("broken",) if clear else ("broken", "over")
    found = [_budget(budget, evaluation) for budget in evaluation.budgets if budget.verdict in failed]
    if other := evaluation.against:
        losses = [other.ca] * (other.ca.count < 0) + [other.fa] * (other.fa.count > 0 and not evaluation.budgets)
        if any(loss.clear or not clear for loss in losses):
            found.append(_rival(other))
    return found


def scope(evaluation: Evaluation) -> str:
    """What was measured, and how far the intervals can be trusted."""
    callers = counted(evaluation.callers, "caller")
    text = f"{counted(evaluation.overall.results, 'labelled result')} from {callers}, judged by {evaluation.target}"
    if evaluation.unlabelled:
        text += f"; {evaluation.unlabelled:,} more had no label"
    if evaluation.callers < MIN_CALLERS:
        return f"{text}. Intervals need at least {MIN_CALLERS} callers."
    return f"{text}. Intervals are 95%, by caller."


def share(rate: float | None, interval: Interval = None, digits: int = 1) -> str:
    """Such as "5.2% (4.1 to 6.6)"."""
    return "-" if rate is None else f"{100 * rate:.{digits}f}%{_between(interval, f'.{digits}f')}"


def points(difference: Difference) -> str:
    """Such as "+1.5 points (+0.2 to +2.8)"."""
    return f"{100 * difference.rate:+.1f} points{_between(difference.interval, '+.1f')}"


def _between(interval: Interval, style: str) -> str:
    return f" ({100 * interval[0]:{style}} to {100 * interval[1]:{style}})" if interval else ""


def _budget(budget: BudgetTally, evaluation: Evaluation) -> Finding:
    tone, headline = _BUDGET[budget.verdict]
    where = ""
    if budget.action == "confirm":
        where = " for confirmations"
    elif budget.state is not None:
        where = f" in state {budget.state}"
    elif budget.results < evaluation.overall.results:
        where = " in the other states"
    errors = counted(budget.errors, f"false {budget.action}")
    rate = share(budget.rate, budget.interval, 2)
    detail = f"{errors} in {budget.results:,}, {rate}, for a limit of {100 * budget.limit:g}%."
    return Finding(tone, headline.format(where), detail)


def _rival(other: Comparison) -> Finding:
    return _gain(other, f"model {other.model}")


def _gain(other: Comparison, name: str) -> Finding:
    ca, fa = other.ca, other.fa
    if not any("accept" in change.before + change.after for change in other.changes):
        return Finding("unsure", f"No gain over {name}", "No result is accepted differently.")
    # Where right and wrong answers clearly move together, the models only stand at other points of a trade.
    traded = fa.clear and fa.count * ca.count > 0
    tone: Tone = "unsure" if traded or not ca.clear else "good" if ca.count > 0 else "bad"
    headline = f"{_more(ca.count, 'right answer')} than {name}" if ca.count else f"As many right answers as {name}"
    if ca.count and not ca.clear:
        headline += ", within chance"
    elif traded:
        headline += f", and {_more(fa.count, 'wrong one')}"
    return Finding(tone, headline, f"CA/all {points(ca)}, FA/all {points(fa)}.")


def _more(count: int, noun: str) -> str:
    return counted(abs(count), f"{'more' if count > 0 else 'fewer'} {noun}")
