"""Usage as metrics. Only owners and deployed submissions get series, so that they do not pile up."""

from collections.abc import Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tryout.registry.database import Registry
from tryout.registry.gauges import read_usage_totals

_COUNTED = "The routes and the engines both count what comes through Tryout, so do not add the two."


def usage_metrics(registry: Registry) -> Iterator[Metric]:
    """The two counts stay apart: their difference can fall for a while, and a counter must not."""
    totals = read_usage_totals(registry)
    scopes = {"owner": totals.owners, "submission": {name: name for name in totals.deployed}}
    for scope, groups in scopes.items():
        held = CounterMetricFamily(f"tryout_{scope}_gpu_seconds", "GPU time under lease.", labels=[scope])
        for group, seconds in _sums(totals.gpu_seconds, groups).items():
            held.add_metric([group], seconds)
        yield held
        for name in ("requests", "prompt_tokens", "completion_tokens"):
            family = CounterMetricFamily(f"tryout_{scope}_{name}", _COUNTED, labels=[scope, "counted_by"])
            for counted_by, counts in totals.counts.items():
                each = {submission_id: getattr(one, name) for submission_id, one in counts.items()}
                for group, count in _sums(each, groups).items():
                    family.add_metric([group, counted_by], count)
            yield family
    used = GaugeMetricFamily(
        "tryout_submission_last_use_timestamp_seconds", "When it was last used.", labels=["submission"]
    )
    for submission_id, last_use in totals.last_uses.items():
        used.add_metric([submission_id], last_use.at.timestamp())
    yield used


def _sums(values: Mapping[str, float], groups: Mapping[str, str]) -> dict[str, float]:
    sums = dict.fromkeys(groups.values(), 0.0)
    for submission_id, group in groups.items():
        sums[group] += values.get(submission_id, 0)
    return sums
