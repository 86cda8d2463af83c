"""The profile's row in the table of kinds, and its figures in words."""

from collections.abc import Sequence
from typing import Any

from tryout.domain.measurement import MEASURING_DAGS, Kind, MeasurementKind, Score
from tryout.domain.profile import STOP_REASONS, Point, Summary

POINT_HEADER = "in flight  requests/s    mean     p50     p90     p99  1st token   tokens/s  failed"


def describe_point(point: Point) -> str:
    def cell(value: float | None, width: int, digits: int = 3) -> str:
        return f"{'-':>{width}}" if value is None else f"{value:{width}.{digits}f}"

    latencies = (point.latency_mean, point.latency_p50, point.latency_p90, point.latency_p99)
    return (
        f"{point.batch_size:9}{point.throughput:12.2f}{''.join(cell(seconds, 8) for seconds in latencies)}"
        f"{cell(point.time_to_first_token, 11)}{cell(point.tokens_per_second, 11, 1)}{point.failed:8}"
    )


def describe_outcome(summary: Summary) -> str:
    target, per_gpu = summary.sweep.target_latency, summary.throughput_at_target_per_gpu
    if summary.throughput_at_target is None:
        headline = f"A mean latency of {target:g} s lies outside the measured range."
    else:
        each = f" ({per_gpu:.2f} for each GPU)" if per_gpu and summary.sweep.gpus > 1 else ""
        headline = f"{summary.throughput_at_target:.2f} requests/s{each} at a mean latency of {target:g} s."
    ended = "is partial" if summary.partial else "ended"
    if summary.shared_server:
        headline += " It was measured on a shared server."
    return f"{headline} The sweep {ended} because {STOP_REASONS[summary.stop_reason]}."


def describe_profile(summary: Summary) -> str:
    return f"{_table(summary.latencies)}\n{describe_outcome(summary)}"


def _table(points: Sequence[Point]) -> str:
    return "\n".join([POINT_HEADER, *map(describe_point, points)])


def _scores(result: dict[str, Any]) -> dict[str, Score]:
    summary = Summary.model_validate(result | {"latencies": []}, extra="ignore")  # a leaderboard reads many
    value = summary.throughput_at_target_per_gpu or summary.throughput_at_target
    score = Score(
        kind=Kind.PROFILE,
        title="Req/s per GPU",
        meaning="Requests a second at the target latency, for each GPU. CPUs count as one",
        value=value,
        text=None if value is None else f"{value:,.2f}",
        summary=describe_outcome(summary),
    )
    return {"throughput_per_gpu": score}


PROFILE = MeasurementKind(
    Kind.PROFILE,
    MEASURING_DAGS[Kind.PROFILE],
    "measuring it under load",
    _scores,
    asks_for_replies=False,
    only_models=True,
    has_workloads=True,
    table=lambda record: _table(record.profile.latencies) if record.profile else "",
    table_note="with times in seconds",
    salvage="tryout.measuring.profile.run:salvage",
)
