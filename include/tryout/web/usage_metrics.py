"""Usage as metrics. Only owners and deployed submissions get series, so that they do not pile up."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tryout.registry.database import Registry
from tryout.registry.gauges import read_usage_totals

_COUNTED = "The routes and the engines both count what comes through Tryout, so do not add the two."


def usage_metrics(registry: Registry) -> Iterator[Metric]:
    """The two counts stay apart: their difference can fall for a while, and a counter must not."""
    by_owner, by_submission, last_uses = read_usage_totals(registry)
    for scope, totals in {"owner": by_owner, "submission": by_submission}.items():
        held = CounterMetricFamily(f"tryout_{scope}_gpu_seconds", "GPU time under lease.", labels=[scope])
        for group, seconds in totals.gpu_seconds.items():
            held.add_metric([group], seconds)
        yield held
        families = {
            name: CounterMetricFamily(f"tryout_{scope}_{name}", _COUNTED, labels=[scope, "counted_by"])
            for name, _ in totals.counts
        }
        for (name, counted_by), counts in totals.counts.items():
            for group, count in counts.items():
                families[name].add_metric([group, counted_by], count)
        yield from families.values()
    used = GaugeMetricFamily(
        "tryout_submission_last_use_timestamp_seconds", "When it was last used.", labels=["submission"]
    )
    for submission_id, last_use in last_uses.items():
        used.add_metric([submission_id], last_use.at.timestamp())
    yield used
