"""A record and its figures, in words and tables."""

from collections.abc import Sequence

from tryout.cli.output import megabytes, say, say_table, stage_seconds
from tryout.domain.arena_totals import ArenaTotals
from tryout.domain.labels import in_words
from tryout.domain.latency import StressRound
from tryout.domain.leaderboard import LeaderboardRow
from tryout.domain.lifecycle import Status
from tryout.domain.measurement import State
from tryout.domain.record import Record
from tryout.measuring import kinds


def say_stress(report: StressRound) -> None:
    say(f"{report.requests} requests, {report.failed} failed, mean {report.mean:.2f} s")
    say_table(
        [
            ["percentile", *report.percentiles],
            ["seconds", *(f"{seconds:.2f}" for seconds in report.percentiles.values())],
        ]
    )
    for error in report.errors:
        say(f"failed: {error}")


def say_record(record: Record) -> None:
    model, artifact, stress = record.model, record.artifact, record.stress
    rating, order = describe_rating(record), [kind.name for kind in kinds.KINDS]
    facts = {
        "submission": record.submission_id,
        "status": record.status_in_words,
        "failure": describe_failure(record),
        "warning": record.fidelity and record.fidelity.warning,
        "held up": record.setback,
        "out of battles": record.unavailable,
        "GPUs": describe_wait(record) or (record.allocation and record.allocation.gpus),
        "name": record.display_name,
        "labels": in_words(record.labels),
        "owner": record.developer_uid,
        "source": record.request.source + (f" at {model.commit}" if model and model.commit else ""),
        "reward model": record.reward_model,
        "aliases": ", ".join(record.aliases),
        "kept for": record.kept_for and f"a rollback of {', '.join(record.kept_for)}",
        "needed by": ", ".join(record.needed_by),
        "pinned by": record.pinned_by,
        "model": model and f"{model.architecture}, {model.parameters:,} parameters",
        "base model": record.base_model,
        "shares": record.base_id and f"the GPUs of {record.base_id}",
        "merged": model and model.merged_because and f"because {model.merged_because}",
        "note": model and "\n".join(model.notes),
        "context": model and f"{model.context_tokens:,} tokens",
        "room to think": (thinking := (model or record).reasoning_tokens) and f"{thinking:,} tokens",
        "tool parser": record.tool_parser,
        "reasoning parser": record.reasoning_parser,
        "quantization": record.quantization,
        "fidelity": describe_fidelity(record),
        "artifact": artifact and f"{artifact.uri} ({megabytes(artifact.size_bytes)})",
        "service": record.service_url,
        "stress": stress and f"{stress.failed} of {stress.requests} failed, mean {stress.mean:.2f} s",
        **{kind: describe_measurement(record, kind) for kind in [*order, *record.measurement_runs]},
        "rating": rating and f"{rating} after {record.num_battles:,} battles, {record.num_wins:g} won",
        "by judge": record.judge
        and f"{describe_rating(record.rated_by('judge'))} after {record.judge_votes:,} votes",
        "combined": rating and describe_rating(record.rated_by("combined")),
        "stages": ", ".join(f"{stage.stage} {stage_seconds(stage)}" for stage in record.stages),
        "events": "\n".join(
            f"{event.at.astimezone():%Y-%m-%d %H:%M:%S}  {event.status} ({event.actor})"
            + (f": {event.reason}" if event.status == Status.INACTIVE else "")
            for event in record.events
        ),
    }
    say_table((name, value) for name, value in facts.items() if value)


def aliases_and_labels(rows: Sequence[Record | LeaderboardRow]) -> dict[str, list[str]]:
    return {
        "ALIASES": [", ".join(row.aliases) for row in rows],
        "LABELS": [in_words(row.labels) for row in rows],
    }


def describe_failure(record: Record) -> str:
    return record.failure_in_words


def describe_wait(record: Record) -> str:
    return record.allocation.wait_in_words if record.allocation else ""


def describe_rating(standing: ArenaTotals) -> str:
    if standing.rating is None:
        return ""
    interval = f"{standing.rating_lower:.0f} to {standing.rating_upper:.0f}"
    return f"{standing.rating:.0f} ({interval}{', provisional' if standing.provisional else ''})"


def describe_fidelity(record: Record) -> str:
    return record.fidelity.in_words if record.fidelity else ""


def describe_measurement(record: Record, kind: str) -> str:
    """What is known, and how the latest run stands unless it went well. A newer server has more kinds."""
    run = record.measurement_runs.get(kind)
    news = ": ".join(filter(None, [run.state, run.error])) if run and run.state != State.DONE else None
    tables = [known.table(record) for known in kinds.KINDS if known.name == kind]
    summaries = [score.summary for score in record.scores.values() if score.kind == kind]
    return "\n".join(filter(None, [news, *tables, *summaries]))
