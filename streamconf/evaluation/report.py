"""An evaluation as one HTML page, which has no script and asks the network for nothing."""

from collections.abc import Sequence
from itertools import islice

from streamconf.evaluation import tables, verdict
from streamconf.evaluation.charts import Series, ca_fa_chart, reliability_chart, templates
from streamconf.evaluation.figures import RECALL, Evaluation
from streamconf.plural import counted

_GROUPS = 100  # rows of a breakdown
_PARTITION_CHARTS = 12


def render_report(evaluation: Evaluation, sources: Sequence[str] = ()) -> str:
    """The page. It shows the words of the evaluation's examples; `sources` names the logs."""
    # A line on the chart of all results would misstate a limit that covers only some.
    whole = [b.limit for b in evaluation.budgets if b.action == "accept" and b.results == evaluation.overall.results]
    series = [Series.of(name, each.overall) for name, each in tables.contenders(evaluation).items()]
    scored = {name: own for name, own in evaluation.partitions.items() if own.curve[-1][1]}
    return templates.get_template("report.html").render(
        e=evaluation,
        sources=sources,
        tables=tables,
        verdict=verdict,
        counted=counted,
        groups=_GROUPS,
        recall=RECALL,
        curves=ca_fa_chart(series, budget=whole[0] if whole else None),
        reliability=evaluation.calibration and reliability_chart(evaluation.calibration),
        partitions={
            name: ca_fa_chart([Series.of("", own)], max_fa=max(own.curve[-1][0], own.fa_rate, 0.01), size=(310, 210))
            for name, own in islice(scored.items(), _PARTITION_CHARTS if len(scored) > 1 else 0)
        },
    )
