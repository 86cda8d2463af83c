"""A latency and throughput sweep: what is asked, what was measured, and when to stop."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tryout.domain.replies import Route

LARGEST_BATCH = 4096
_RISE = 1.03  # less than this over the earlier best is noise
_LEAP_MARGIN = 1.1

StopReason = Literal["finished", "latency", "plateau", "errors", "time_budget"]

STOP_REASONS: dict[StopReason | None, str] = {
    "finished": "every batch size was measured",
    "latency": "mean latency passed the limit",
    "plateau": "throughput stopped rising",
    "errors": "too many requests failed",
    "time_budget": "its time budget was spent",
    None: "it was interrupted",
}


def _read_batches(value: Any) -> Any:
    """`1,5,10,...,195` goes on in the step of the two numbers before the dots."""
    parts = (
        value.replace("…", "...").strip("[] ").replace(",", " ").split() if isinstance(value, str) else value
    )
    if not isinstance(parts, list | tuple):
        parts = [parts]
    sizes: list[int] = []
    for before, part in pairwise(["", *map(str, parts)]):
        if part == "...":
            continue
        if not part.isdecimal() or not 1 <= int(part) <= LARGEST_BATCH:
            raise ValueError(f"Give batch sizes from 1 to {LARGEST_BATCH}, such as 1,5,10,...,195")
        if before == "...":
            if len(sizes) < 2 or sizes[-1] <= sizes[-2]:
                raise ValueError("The dots need two rising numbers before them")
            sizes += range(sizes[-1], int(part), sizes[-1] - sizes[-2])
        sizes.append(int(part))
    if not sizes or parts[-1] == "...":
        raise ValueError("Give batch sizes that end in a number, such as 1,5,10,...,195")
    return sorted(set(sizes))


Batches = Annotated[tuple[int, ...], BeforeValidator(_read_batches)]


class Sweep(BaseModel):
    """Each field is a flag of `tryout profile`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    batches: Batches = Field(default=(1, *range(5, 200, 5)), description="Requests kept in flight.")
    samples: int = Field(default=200, ge=1, le=100_000, description="The fewest requests measured at each.")
    input_tokens: int = Field(default=512, ge=1, le=1_000_000)
    output_tokens: int = Field(default=1, ge=1, le=100_000)
    best_of_n: int = Field(default=1, ge=1, le=64, description="Replies drawn for each request.")
    route: Route = "completions"
    auto_batch: float | None = Field(default=None, gt=0, description="Stop past this mean latency.")
    plateau_points: int = Field(default=3, ge=0, description="Stop after so many with no rise; 0: never.")
    max_error_rate: float = Field(default=0.1, ge=0, le=1)
    time_budget: float = Field(default=600, gt=0)
    timeout: float = Field(default=120, gt=0, description="Seconds for each request.")
    target_latency: float = Field(default=3.7, gt=0)
    gpus: int = Field(default=1, ge=0)


class Point(BaseModel):
    """Times are seconds, over the requests that succeeded; they are null if none did."""

    batch_size: int
    throughput: float = Field(description="Successful requests a second.")
    latency_mean: float | None
    latency_p50: float | None
    latency_p90: float | None
    latency_p99: float | None
    time_to_first_token: float | None = Field(description="The mean. Null if replies are not streamed.")
    tokens_per_second: float | None = Field(description="Output tokens, as the server counts them.")
    requests: int
    failed: int
    prompt_tokens: float | None = Field(description="The mean, as the server counts them.")
    errors: list[str]


class Summary(BaseModel):
    model: str
    sweep: Sweep
    latencies: list[Point]
    stop_reason: StopReason | None = Field(description="Null while it runs, or if it was interrupted.")
    partial: bool = Field(description="It ended early: interrupted, out of time, or stopped by errors.")
    throughput_at_target: float | None = Field(description="Null outside the measured range.")
    throughput_at_target_per_gpu: float | None
    exact_prompt_length: bool
    seconds: float
    shared_server: bool = Field(default=False, description="Measured on a server that other adapters share.")

    @property
    def is_usable(self) -> bool:
        """It came to an end that the sweep foresees, with something measured."""
        return bool(self.latencies) and self.stop_reason not in (None, "errors")


def summarize(
    model: str, sweep: Sweep, points: Sequence[Point], reason: StopReason | None, exact: bool, seconds: float
) -> Summary:
    headline = throughput_at(points, sweep.target_latency)
    return Summary(
        model=model,
        sweep=sweep,
        latencies=list(points),
        stop_reason=reason,
        partial=reason in (None, "errors", "time_budget"),
        throughput_at_target=headline,
        throughput_at_target_per_gpu=headline / sweep.gpus if headline is not None and sweep.gpus else None,
        exact_prompt_length=exact,
        seconds=seconds,
    )


def throughput_at(points: Sequence[Point], target_latency: float) -> float | None:
    """The batch size at which mean latency first reaches the target, interpolated, over the target.

    A batch size counts only by its share of successful requests, or refusing work would raise it.
    """
    curve = [(p.batch_size * (1 - p.failed / p.requests), p.latency_mean) for p in points if p.latency_mean]
    if curve and curve[0][1] >= target_latency:
        return curve[0][0] / target_latency if curve[0][1] == target_latency else None
    for (size, latency), (next_size, next_latency) in pairwise(curve):
        if next_latency >= target_latency:
            share = (target_latency - latency) / (next_latency - latency)
            return (size + share * (next_size - size)) / target_latency
    return None


def next_step(sweep: Sweep, points: Sequence[Point]) -> int | StopReason:
    """The batch size to measure next, or why there is none."""
    if not points:
        return sweep.batches[0]
    last = points[-1]
    if last.latency_mean is None or last.failed / last.requests > sweep.max_error_rate:
        return "errors"
    left = [size for size in sweep.batches if size > last.batch_size]
    levelled = any(_has_levelled(points[:end], sweep.plateau_points) for end in range(len(points) + 1))
    if sweep.auto_batch and last.latency_mean > sweep.auto_batch and not levelled:
        return "latency"
    if not levelled or len(points) == len(sweep.batches):
        return left[0] if left else "finished"
    # On a plateau, latency grows in step with the batch size. So one leap brackets the target latency,
    # and the headline is not lost to the early stop.
    reaching = last.batch_size * sweep.target_latency / last.latency_mean
    allowed = sweep.target_latency <= (sweep.auto_batch or sweep.target_latency)
    if allowed and left and last.batch_size < reaching <= left[-1]:
        return next((size for size in left if size >= reaching * _LEAP_MARGIN), left[-1])
    return "plateau"


def points_to_keep(earlier: Summary) -> list[Point] | None:
    """What a new try carries on from. None if the sweep came to its own end."""
    if earlier.stop_reason == "errors":
        return earlier.latencies[:-1]
    return None if earlier.stop_reason else earlier.latencies


def _has_levelled(points: Sequence[Point], count: int) -> bool:
    if not 0 < count < len(points):
        return False
    earlier, latest = points[:-count], points[-count:]
    # Close batch sizes cannot rise by much even on an idle server.
    rise = min(_RISE, (latest[-1].batch_size / earlier[-1].batch_size) ** 0.5)
    return max(point.throughput for point in latest) < rise * max(point.throughput for point in earlier)
