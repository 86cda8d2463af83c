"""Ask for an evaluation. What is known is reused, what is under way is joined, and the rest gets a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from tryout.domain.errors import ConflictError, RefusedError, WakeFailedError
from tryout.domain.evaluation_records import EVALUATE_DAG, EVALUATION, StoredSuite
from tryout.domain.lifecycle import Run, Status
from tryout.domain.measurement import Measurement, State
from tryout.registry import measurements, wakes
from tryout.registry.database import Registry
from tryout.registry.evaluation_rows import host_of, settle, will_serve, work_of
from tryout.registry.replies import count_replies, writer_of
from tryout.registry.rows import quotable, submission_row
from tryout.registry.suite_scores import has_score
from tryout.registry.tables import EvaluationRow, MeasurementRow, SubmissionRow


@dataclass(frozen=True)
class Wanted:
    suite: StoredSuite
    baseline: str | None = None  # an id or alias
    judge_id: str | None = None
    judge_key: str | None = None
    sampled: bool = False
    is_implied: bool = False  # nobody named the baseline, so it counts only if it gives a verdict


def request(
    registry: Registry, submission_id: str, wanted: Wanted, actor: str, new_run: Callable[[], Run]
) -> tuple[int, dict[Measurement, Run]]:
    """Give the evaluation's id, and the runs to start: its baseline's and its own, where they are needed."""
    with registry.writing() as session:
        settle(session)
        row = submission_row(session, submission_id)
        against = _baseline(session, row, wanted, actor)
        evaluation, runs = _enter(session, row, wanted, actor, against), {}
        for found in filter(None, (against, evaluation)):
            if _needs_run(session, found):
                opened = _open(session, host_of(session, found), run := new_run())
                runs[measurements.measurement_of(registry, opened)] = run
        settle(session)
        return evaluation.id, runs


def begin(registry: Registry, submission_id: str, wanted: Sequence[Wanted], run: Run) -> Measurement:
    """For a run that no request has prepared. It takes over from one under way, with all of its work.

    A baseline that cannot be had costs only the verdict, as nobody is there to correct it.
    """
    with registry.writing() as session:
        settle(session)
        row, baselines = submission_row(session, submission_id), []
        for one in wanted:
            try:
                against, problem = _baseline(session, row, one, run.actor), None
            except (RefusedError, WakeFailedError) as error:
                against, problem = None, quotable(str(error))
            _enter(session, row, one, run.actor, against, problem)
            baselines.append(against)
        opened = _open(session, row, run)
        for against in filter(None, baselines):
            if _needs_run(session, against):
                _open(session, host_of(session, against), _run_for_baseline(opened))
        settle(session)
        return measurements.measurement_of(registry, opened)


def baseline_to_start(registry: Registry, measurement: Measurement) -> tuple[str, Run] | None:
    """The baseline for which `begin` has prepared a run, and that run."""
    with registry.reading() as session:
        run = _run_for_baseline(measurements.measurement_row(session, measurement))
        prepared = measurements.row_of_run(session, EVALUATION, run)
        return (prepared.submission_id, run) if prepared and prepared.state == State.RUNNING else None


def _run_for_baseline(own: MeasurementRow) -> Run:
    return Run(EVALUATE_DAG, f"baseline__{own.submission_id}__{own.number}", own.started_at, own.actor)


def _baseline(session: Session, row: SubmissionRow, wanted: Wanted, actor: str) -> EvaluationRow | None:
    if wanted.baseline is None or (baseline := submission_row(session, wanted.baseline)) is row:
        return None
    if wanted.is_implied and baseline.id == wanted.judge_id:
        return None
    for found in reversed(_alike(baseline, wanted)):
        if has_score(found) or found.sequence is None:
            return found
    try:
        return _enter(session, baseline, replace(wanted, baseline=None), actor)
    except (RefusedError, WakeFailedError):
        if wanted.is_implied:
            return None
        raise


def _enter(
    session: Session,
    row: SubmissionRow,
    wanted: Wanted,
    actor: str,
    against: EvaluationRow | None = None,
    why_no_baseline: str | None = None,
) -> EvaluationRow:
    if (row.model or {}).get("route") == "classify":
        raise ConflictError(f"{row.id} is a reward model. It scores text and answers no suite.")
    alike, against_id = _alike(row, wanted), against.id if against else None
    baseline = against.submission_id if against else why_no_baseline and wanted.baseline
    named = None if wanted.is_implied else baseline

    def compares_alike(found: EvaluationRow) -> bool:
        return found.against_id == against_id and (found.baseline == named or found.verdict is not None)

    for found in alike:
        if found.sequence is None and compares_alike(found):
            return found
    earlier = next((found for found in reversed(alike) if found.score), None)
    needs_replies, replies = _replies(session, row, wanted, earlier)
    known = earlier if earlier and not needs_replies and _is_final(earlier, replies) else None
    is_latest = [known] == [found for found in row.evaluations if found.suite == wanted.suite.name][-1:]
    if known and is_latest and compares_alike(known):
        return known
    if needs_replies and row.asleep:
        wakes.ask(session, row, actor, f"It has to answer the suite {wanted.suite.name}.")
    evaluation = EvaluationRow(
        suite=wanted.suite.name,
        version=wanted.suite.version,
        sampled=wanted.sampled,
        judge_id=wanted.judge_id,
        judge_key=wanted.judge_key,
        baseline=named,
        against_id=against_id,
        why_no_baseline=why_no_baseline,
        needs_id=row.id if needs_replies else None,
        actor=actor,
    )
    if known:
        evaluation.score, evaluation.outcomes, evaluation.replies = known.score, known.outcomes, known.replies
    elif (run := _running(row)) and _can_go_on(row, evaluation):
        evaluation.measurement_id = run.id
    row.evaluations.append(evaluation)
    session.flush()
    return evaluation


def _alike(row: SubmissionRow, wanted: Wanted) -> list[EvaluationRow]:
    key = wanted.suite.name, wanted.suite.version, wanted.judge_key, wanted.sampled
    return [one for one in row.evaluations if (one.suite, one.version, one.judge_key, one.sampled) == key]


def _replies(
    session: Session, row: SubmissionRow, wanted: Wanted, earlier: EvaluationRow | None
) -> tuple[bool, int]:
    """Whether it must answer, and how many replies it has.

    Errors are asked again if it serves. A sleeper is woken for them only if they cost it its score.
    """
    stored, errors = count_replies(session, writer_of(row, wanted.sampled), wanted.suite.version)
    if (missing := wanted.suite.items - stored) and not will_serve(row):
        raise ConflictError(
            f"{row.id} is {row.status}, and has no stored reply to {missing:,} of the "
            f"{wanted.suite.items:,} items of {wanted.suite.name}. Only a deployed submission answers."
        )
    may_retry = will_serve(row) and not (row.asleep and earlier and has_score(earlier))
    return missing > 0 or (errors > 0 and may_retry), stored - errors


def _is_final(earlier: EvaluationRow, replies: int) -> bool:
    """An equal submission may have mended an error, and a judge that gave no verdict gets another try."""
    return earlier.replies == replies and not (earlier.judge_key and (earlier.score or {})["unreadable"])


def _can_go_on(host: SubmissionRow, evaluation: EvaluationRow) -> bool:
    return host.status == Status.DEPLOYED or not (host.status == Status.PENDING or evaluation.needs_id)


def _running(row: SubmissionRow) -> MeasurementRow | None:
    runs = (run for run in row.measurements if run.kind == EVALUATION and run.state == State.RUNNING)
    return next(runs, None)


def _needs_run(session: Session, evaluation: EvaluationRow) -> bool:
    host = host_of(session, evaluation)
    return evaluation in work_of(session, host) and _can_go_on(host, evaluation) and not _running(host)


def _open(session: Session, host: SubmissionRow, run: Run) -> MeasurementRow:
    opened = measurements.open_row(session, host, EVALUATION, run)
    if opened.state == State.RUNNING:
        for evaluation in host.evaluations:
            if evaluation.error and evaluation.measurement_id == opened.id:  # the run was cleared
                evaluation.measurement_id = None
        for evaluation in work_of(session, host):
            if _can_go_on(host, evaluation):
                evaluation.measurement_id = opened.id
    return opened
