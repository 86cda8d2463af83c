"""End a team's own DAG in Tryout. A retry or a clearing makes neither operator do its work twice."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from tryout.clients.polling import Goal
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.errors import NotFoundError, PermanentError, QueueFullError, RateLimitError
from tryout.domain.lifecycle import Status
from tryout.orchestration.ending import defer_to
from tryout.provider.hooks import TryoutHook, naming_connection
from tryout.provider.triggers import VerdictTrigger

__all__ = ["TryoutPromoteOperator", "TryoutSubmitOperator"]


class SubmissionPageLink(BaseOperatorLink):
    name = "Submission"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(getattr(operator, "page", ""))


class _TryoutOperator(BaseOperator):
    operator_extra_links = (SubmissionPageLink(),)

    def __init__(self, *, tryout_conn_id: str = TryoutHook.default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tryout_conn_id = tryout_conn_id

    @contextmanager
    def _client(self) -> Iterator[TryoutApi]:
        """What no retry can mend fails the task at once."""
        try:
            with naming_connection(self.tryout_conn_id):
                yield TryoutHook(self.tryout_conn_id).get_conn()
        except (QueueFullError, RateLimitError):
            raise
        except PermanentError as error:
            raise AirflowFailException(str(error)) from None

    def _link_to(self, api: TryoutApi, submission_id: str, context: Context) -> None:
        self.page = api.page(f"submissions/{submission_id}")
        context["ti"].xcom_push(SubmissionPageLink().xcom_key, self.page)  # Airflow's own push comes last


class TryoutSubmitOperator(_TryoutOperator):
    """Submits a model, and waits as `tryout submit --wait-for` does. Its output is the submission's id.

    `fields` holds any other field of a submission. One that is None or empty is left to its default.
    """

    template_fields = ("model_repo", "name", "suites", "baseline", "labels", "fields", "tryout_conn_id")
    template_fields_renderers: ClassVar[dict[str, str]] = {"labels": "json", "fields": "json"}

    def __init__(
        self,
        *,
        model_repo: Any,
        name: Any = None,
        suites: Sequence[str] | Any = None,
        baseline: Any = None,
        labels: Mapping[str, Any] | Any = None,
        fields: Mapping[str, Any] | Any = None,
        wait_for: str = "evaluated",
        skip_if_worse: bool = False,
        poll_interval: float = 10,
        deferrable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if wait_for not in list(Goal):
            raise ValueError(f"wait_for is {wait_for!r}, and must be one of: {', '.join(Goal)}.")
        self.model_repo, self.name, self.suites, self.baseline = model_repo, name, suites, baseline
        self.labels, self.fields, self.wait_for, self.skip_if_worse = labels, fields, wait_for, skip_if_worse
        self.poll_interval, self.deferrable = poll_interval, deferrable

    def execute(self, context: Context) -> str:
        with self._client() as api:
            submission_id = self._submit(api, context)
            self._link_to(api, submission_id, context)
            self.log.info("Waiting until %s is %s: %s", submission_id, self.wait_for, self.page)
            trigger = VerdictTrigger(
                self.tryout_conn_id, submission_id, self.wait_for, self.skip_if_worse, self.poll_interval
            )
            if self.deferrable:
                defer_to(self, trigger)
            while not (result := trigger.poke()):
                time.sleep(self.poll_interval)
        context["ti"].xcom_push("scores", trigger.xcoms(result.xcom_value)["scores"])
        return submission_id

    def fail_at_once(self, context: Context, event: dict[str, str] | str) -> str:
        if isinstance(event, dict):
            raise AirflowFailException(event["error"])
        # `dag.test()` resumes even a task that its trigger has ended.
        self.deferrable = False
        return self.execute(context)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """This worker has not seen the submission, and Airflow would blank the link as the task ends."""
        ti = context["ti"]
        self.page = (
            ti.xcom_pull(ti.task_id, key=SubmissionPageLink().xcom_key, map_indexes=ti.map_index) or ""
        )
        return super().resume_execution(next_method, next_kwargs, context)

    def _submit(self, api: TryoutApi, context: Context) -> str:
        """A later try finds the same submission, unless that failed or a task before this one ran again."""
        named = {name: getattr(self, name) for name in ("model_repo", "name", "suites", "baseline", "labels")}
        given = [*(self.fields or {}).items(), *named.items()]
        fields = {name: value for name, value in given if value not in (None, "")}
        ti: Any = context["ti"]
        # New weights may lie at the old address. A task sees no more of another's try than its length.
        before = self.get_flat_relative_ids(upstream=True)
        ended = ti.get_task_breadcrumbs(ti.dag_id, ti.run_id) if before else []
        lengths = [task["duration"] for task in ended if task["task_id"] in before]
        work = [ti.dag_id, ti.run_id, context["dag_run"].run_after, ti.task_id, ti.map_index, fields, lengths]
        while True:
            key = hashlib.sha256(json.dumps(work, sort_keys=True, default=str).encode()).hexdigest()
            record = api.submit(fields, idempotency_key=f"airflow:{key}")
            if record.status != Status.FAILED:
                return record.submission_id
            work.append(record.submission_id)


class TryoutPromoteOperator(_TryoutOperator):
    """Points an alias at a submission, as `tryout promote` does. Its output is the submission's id."""

    template_fields = ("submission_id", "alias", "tryout_conn_id")

    def __init__(self, *, submission_id: Any, alias: Any, force: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.submission_id, self.alias, self.force = submission_id, alias, force

    def execute(self, context: Context) -> str:
        with self._client() as api:
            submission_id = api.record(str(self.submission_id)).submission_id
            self._link_to(api, submission_id, context)
            if context["ti"].try_number > 1:
                self._skip_if_moved_on(api, submission_id, context)
            api.promote(submission_id, self.alias, self.force)
        self.log.info("%s is %s.", self.alias, submission_id)
        return submission_id

    def _skip_if_moved_on(self, api: TryoutApi, submission_id: str, context: Context) -> None:
        """Clearing an old run must not undo a later promotion, or a rollback."""
        with suppress(NotFoundError):
            moves = api.alias_history(self.alias)
            targets = [move.submission_id for move in moves if move.at >= context["dag_run"].run_after]
            if submission_id in targets and targets[-1] != submission_id:
                raise AirflowSkipException(
                    f"This run promoted {submission_id}, and {self.alias} has moved since."
                )
