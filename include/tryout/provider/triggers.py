"""Wait for a submission's verdict. Airflow stores the connection's id with the trigger, and no secret."""

import asyncio
from typing import Any

from airflow.sdk import PokeReturnValue
from airflow.sdk.exceptions import AirflowSkipException

from tryout.clients.polling import Goal
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.errors import ForbiddenError, PermanentError, TimeIsUpError, TransientError
from tryout.domain.evaluation_records import EVALUATE_DAG
from tryout.domain.lifecycle import Status
from tryout.domain.measurement import first_run_id
from tryout.domain.record import Record
from tryout.measuring import kinds
from tryout.orchestration.ending import BaseEndingTrigger
from tryout.provider.hooks import TryoutHook, naming_connection

_LOOK_SECONDS = 30  # for which one poke may hold a thread


class VerdictTrigger(BaseEndingTrigger):
    def __init__(
        self,
        tryout_conn_id: str,
        submission_id: str,
        wait_for: str,
        skip_if_worse: bool,
        poll_interval: float,
    ) -> None:
        super().__init__()
        self.tryout_conn_id, self.submission_id, self.wait_for = tryout_conn_id, submission_id, wait_for
        self.skip_if_worse, self.poll_interval = skip_if_worse, poll_interval
        self._api: TryoutApi | None = None
        self._news = ""

    def arguments(self) -> dict[str, Any]:
        names = ("tryout_conn_id", "submission_id", "wait_for", "skip_if_worse", "poll_interval")
        return {name: getattr(self, name) for name in names}

    async def pause(self) -> None:
        await asyncio.sleep(self.poll_interval)

    def poke(self) -> PokeReturnValue:
        """Its value is the record. The submission goes on through an outage, and so does this wait."""
        is_fresh = self._api is None
        try:
            with naming_connection(self.tryout_conn_id):
                self._api = self._api or TryoutHook(self.tryout_conn_id).get_conn()
                self._api.give_up_after(_LOOK_SECONDS)
                record = self._look(self._api)
        except (TransientError, TimeIsUpError, ForbiddenError) as error:
            if is_fresh and isinstance(error, ForbiddenError):  # else the token may only have expired
                raise
            self.log.warning("%s", error)
            self._api = record = None
        return PokeReturnValue(record is not None, record)

    def xcoms(self, value: Any) -> dict[str, Any]:
        scores = {name: score.model_dump(mode="json") for name, score in value.scores.items()}
        return {"return_value": value.submission_id, "scores": scores}

    def _look(self, api: TryoutApi) -> Record | None:
        record = api.record(self.submission_id)
        is_pending = record.status == Status.PENDING and record.stages
        self._say(f"{record.status_in_words}{f' at {record.stages[-1].stage}' if is_pending else ''}")
        if _is_under_way(api, record, Goal(self.wait_for)):
            return None
        try:
            record = api.wait(self.submission_id, self.wait_for)  # all is over, so this only judges
        except PermanentError as error:
            scores = api.record(self.submission_id).scores.values()
            if self.skip_if_worse and any(score.verdict == "worse" for score in scores):
                raise AirflowSkipException(str(error)) from None
            raise
        self._say(" ".join([f"{self.wait_for}.", *(score.summary for score in record.scores.values())]))
        return record

    def _say(self, news: str) -> None:
        if news != self._news:
            self.log.info("%s is %s", self.submission_id, news)
        self._news = news


def _is_under_way(api: TryoutApi, record: Record, goal: Goal) -> bool:
    if goal is Goal.DEPLOYED and record.status != Status.PENDING:
        return False
    if not api.run_has_ended(record.dag_id, record.run_id):  # its last tasks start the measuring runs
        return True
    first = first_run_id(record.submission_id, record.attempt)
    if kind := goal.measurement:
        latest = record.measurement_runs.get(kind)
        return not api.run_has_ended(kinds.named(kind).dag_id, latest.run_id if latest else first)
    return goal is Goal.EVALUATED and (
        not api.run_has_ended(EVALUATE_DAG, first)
        or any(
            one.suite in record.suites and not one.is_over for one in api.evaluations_of(record.submission_id)
        )
    )
