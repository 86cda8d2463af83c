"""Do in the triggerer what a pod operator does in a worker, once its pod is made."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodPhase, detect_pod_terminate_early_issues
from airflow.sdk import PokeReturnValue
from asgiref.sync import sync_to_async

from tryout.clients.job_pod import JobPod
from tryout.clients.kubernetes_api import KubernetesApi
from tryout.domain.errors import PermanentError, TransientError, TryoutError
from tryout.domain.lifecycle import Stage
from tryout.orchestration.connections import kubernetes_client
from tryout.orchestration.deferring import EndingTrigger
from tryout.orchestration.ending import TryFailedError
from tryout.orchestration.pod_reports import Program, explain_pod_failure, keep_line
from tryout.orchestration.queueing import triggerer_registry
from tryout.orchestration.runs import measurement_step, stage
from tryout.settings import load_settings

_DEALT_WITH = {KubernetesPodOperator.POD_CHECKED_KEY: "True"}  # so that the next try does not take it up


class PodTrigger(EndingTrigger):
    """Copies the pod's output until it is over. Then it deletes the pod, and says why if that failed."""

    def __init__(
        self,
        caller: str,
        namespace: str,
        name: str,
        submission_id: str,
        program: dict[str, str],
        is_measuring: bool,
    ) -> None:
        super().__init__(caller)
        self.namespace, self.name, self.submission_id = namespace, name, submission_id
        self.program, self.is_measuring = program, is_measuring
        self._program, self._settings = Program(**program), load_settings()
        self._pod = JobPod(KubernetesApi(partial(kubernetes_client, self._settings)), namespace, name)
        self._last_seen: Any = None  # as it ended, for a poke that is repeated after the deletion

    def arguments(self) -> dict[str, Any]:
        names = ("namespace", "name", "submission_id", "program", "is_measuring")
        return {name: getattr(self, name) for name in names}

    async def pause(self) -> None:
        while not self._last_seen:
            try:
                if await sync_to_async(self._look, thread_sensitive=False)():
                    return
            except TransientError as error:  # the pod goes on through an outage of the API
                self.log.warning("%s", error)
            except Exception:
                return  # the poke meets the same error, and puts it on the record
            await asyncio.sleep(max(self._settings.poll_seconds, 1))

    def poke(self) -> PokeReturnValue:
        with measurement_step() if self.is_measuring else stage(Stage.QUANTIZE):
            if not (self._last_seen or self._look()):
                return PokeReturnValue(False)
            if not (pod := self._last_seen):
                raise TryFailedError(self._program.vanished)
            self._pod.delete(_DEALT_WITH)
            if pod.status.phase == PodPhase.SUCCEEDED:
                return PokeReturnValue(True)
            error = explain_pod_failure(pod, self._program) or self._why_it_never_ran(pod)
            raise error if isinstance(error, PermanentError) else TryFailedError(str(error))

    async def on_kill(self) -> None:
        """Someone has cleared or marked the task."""
        await sync_to_async(self._pod.delete, thread_sensitive=False)(_DEALT_WITH)

    def _look(self) -> bool:
        """Say whether the pod is gone or has ended, or will not start."""
        if (pod := self._pod.read()) is None:
            return True
        if pod.status.phase != PodPhase.PENDING:
            self._copy_output()
        if pod.status.phase in PodPhase.terminal_states or self._why_it_never_ran(pod):
            self._last_seen = pod
        return self._last_seen is not None

    def _why_it_never_ran(self, pod: Any) -> str | None:
        status, seconds = pod.status, self._settings.pod_start_seconds
        if status.phase == PodPhase.FAILED:
            return f"{self._program.name}'s pod failed: {status.message or status.reason}"
        if status.phase != PodPhase.PENDING:
            return None
        if hopeless := detect_pod_terminate_early_issues(pod):
            return hopeless
        scheduled: Any = next((one for one in status.conditions or () if one.type == "PodScheduled"), None)
        has_node = scheduled and scheduled.status == "True"
        since = (has_node and scheduled.last_transition_time) or pod.metadata.creation_timestamp
        if (datetime.now(UTC) - since).total_seconds() < seconds:
            return None
        cause = "did not start" if has_node else "got no node"
        detail = (scheduled and scheduled.message) or "See its events."
        return f"{self._program.name}'s pod {cause} within {seconds} s. {detail}"

    def _copy_output(self) -> None:
        try:
            lines = self._pod.new_lines()
        except TryoutError as error:  # a pod that never ran has no log, and no log is worth the pod's work
            self.log.warning("The pod's log could not be read. %s", error)
            return
        for at, line in lines:
            self.log.info("[pod] %s", line)
            keep_line(triggerer_registry(), self.submission_id, self._program, line, at)
