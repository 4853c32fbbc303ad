"""A status as Prometheus metrics, built only when they are scraped. No label takes its value from an event."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from streamconf.drift import KINDS
from streamconf.shadow import ShadowReport
from streamconf.sidecar.monitoring.status import BOUNDS, Status

# These begin at 0: a series that first appears at 1 shows no increase.
_CODES = ("malformed", "invalid", "too_large", "turn_conflict", "internal")
_OUTCOMES = (("accept", "confident"), ("reprompt", "low_confidence"), ("reject", "attempts_spent"))
_PROCESS = ProcessCollector(registry=None)

_Series = Mapping[Any, float]  # by a tuple of labels


def exposition(status: Status, counts: Mapping[str, str]) -> bytes:
    """Prometheus's text format. `counts` holds the help text of each of the status's counts."""
    return generate_latest(_Collected([*_families(status, counts), *_PROCESS.collect()]))


@dataclass
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _families(status: Status, counts: Mapping[str, str]) -> Iterator[Metric]:
    yield _gauge("model_info", "The live model's id", {(status.model,): 1}, "model")
    yield _gauge("ready", "Whether events have a way in", status.ready)
    yield _gauge("troubles", "Things that are failing now, which `streamconf status` names", len(status.troubles))
    publishers = {(endpoint,): up for endpoint, up in status.publishers.items()}
    yield _gauge("publisher_connected", "Whether a publisher of events is connected", publishers, "endpoint")
    yield _gauge("calls", "Live calls", status.calls)
    yield _gauge("callers", "Caller histories in memory", status.callers)

    decisions = dict.fromkeys(_OUTCOMES, 0) | {
        (action, reason): count for action, reasons in status.decisions.items() for reason, count in reasons.items()
    }
    yield _counter("decisions", "Results decided, without retries", decisions, "action", "reason")
    buckets = list(zip([*map(repr, BOUNDS), "+Inf"], accumulate(status.latencies), strict=True))
    yield HistogramMetricFamily(
        "streamconf_decision_seconds", "From reading a result to its decision", buckets, status.latency_sum
    )
    errors = dict.fromkeys(_CODES, 0) | status.errors
    yield _counter("errors", "Events that were refused", {(code,): count for code, count in errors.items()}, "code")
    for name, count in status.counts.items():
        yield _counter(name, counts.get(name, name), count)

    active = [alarm.kind for alarm in status.drift.active]
    yield _gauge("drift_active", "Drift alarms that stand", {(kind,): active.count(kind) for kind in KINDS}, "kind")
    yield _counter("drift_alarms", "Drift alarms raised", {(k,): status.alarms.get(k, 0) for k in KINDS}, "kind")
    if status.drift.estimated_fa is not None:
        yield _gauge(
            "estimated_fa_ratio", "Recent FA/all, as the model's scores foretell it", status.drift.estimated_fa
        )
    if status.shadow is not None:
        yield from _shadow(status.shadow)


def _shadow(shadow: ShadowReport) -> Iterator[Metric]:
    pairs = {(live, own): count for live, row in shadow.actions.items() for own, count in row.items()}
    yield _gauge("shadow_model_info", "The shadow model's id", {(shadow.model,): 1}, "model")
    yield _counter("shadow_decisions", "Results, by each model's action", pairs, "live", "shadow")
    yield _counter("shadow_changed_answers", "Results that both accept, with other answers", shadow.changed_answers)
    yield _counter("shadow_failures", "Results on which the shadow model failed", shadow.failures)
    if shadow.estimated_fa is not None:
        yield _gauge("shadow_estimated_fa_ratio", "The shadow model's own estimate of FA/all", shadow.estimated_fa)


def _gauge(name: str, help: str, values: float | _Series, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"streamconf_{name}", help, labels=labels), values)


def _counter(name: str, help: str, values: float | _Series, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"streamconf_{name}", help, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: float | _Series) -> Metric:
    for labels, value in (values if isinstance(values, Mapping) else {(): values}).items():
        family.add_metric(labels, value)
    return family
