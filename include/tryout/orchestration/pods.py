"""The pods that Tryout runs. Each gets its manifest from the registry, and explains its own failure."""

from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from typing import Any

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException, AirflowSkipException
from kubernetes.client import ApiException

from tryout.clients.kubernetes_api import renew_credentials_on_401
from tryout.domain.errors import TransientError
from tryout.domain.lifecycle import Stage
from tryout.domain.patches import Resource
from tryout.measuring.profile import run as profile
from tryout.measuring.profile.run import sweep_pod
from tryout.orchestration.connections import kubernetes_client
from tryout.orchestration.ending import defer_to, end_in_worker
from tryout.orchestration.pod_reports import QUANTIZER, SWEEP, Program, explain_pod_failure, keep_line
from tryout.orchestration.pod_trigger import PodTrigger
from tryout.orchestration.runs import current_caller, measurement_step, stage
from tryout.registry import artifacts
from tryout.services import Job, MeasuringJob
from tryout.settings import load_settings
from tryout.workflows import deploy
from tryout.workflows.build import quantizer_pod
from tryout.workflows.failures import KILLED


class _PodLogCallback(KubernetesPodOperatorCallback):
    """Copies a pod's output into its submission's log, and keeps the operator's credentials fresh."""

    def __init__(self, job: Job, program: Program) -> None:
        self._job, self._program = job, program

    def on_sync_client_creation(self, *, client: Any, **kwargs: Any) -> None:  # type: ignore[override]
        renew_credentials_on_401(client.api_client, partial(kubernetes_client, self._job.services.settings))

    def progress_callback(self, *, line: str, timestamp: Any, **kwargs: Any) -> None:  # type: ignore[override]
        job = self._job
        keep_line(job.services.registry, job.attempt.submission_id, self._program, line, timestamp)


class TryoutPodOperator(KubernetesPodOperator):
    """`deferrable` follows Airflow's `default_deferrable`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(
            startup_check_interval_seconds=1,
            log_pod_spec_on_failure=False,
            termination_message_policy="FallbackToLogsOnError",
            **kwargs,
        )

    def run_pod(self, context: Context, manifest: Resource, program: Program, job: Job) -> None:
        settings = job.services.settings
        self.callbacks = [_PodLogCallback(job, program)]  # type: ignore[list-item]
        # Set here, after templating, so that nothing a submitter wrote is ever rendered.
        self.pod_template_dict = manifest
        self.startup_timeout_seconds = self.schedule_timeout_seconds = settings.pod_start_seconds
        self._trigger_for = partial(
            PodTrigger,
            submission_id=job.attempt.submission_id,
            program=asdict(program),
            is_measuring=isinstance(job, MeasuringJob),
        )
        try:
            super().execute(context)
        except (AirflowException, ApiException) as error:
            if self._killed:  # the operator then deletes the pod itself
                raise TransientError(KILLED) from error
            if isinstance(error, AirflowException):
                raise explain_pod_failure(self.remote_pod, program) or TransientError(str(error)) from error
            if error.status == HTTPStatus.NOT_FOUND and self.pod:
                raise TransientError(program.vanished) from error
            raise

    def invoke_defer_method(self, last_log_time: Any = None, context: Context | None = None) -> None:
        """Not to the provider's trigger, which resumes the task, and is stored with a whole kubeconfig."""
        pod: Any = self.pod
        trigger = self._trigger_for(
            current_caller().model_dump_json(), pod.metadata.namespace, pod.metadata.name
        )
        defer_to(self, trigger)

    def fail_at_once(self, context: Context, event: dict[str, str] | str) -> None:
        end_in_worker(event)


class QuantizerPodOperator(TryoutPodOperator):
    """Runs `tryout-quantize`, unless the submission shares a finished artifact."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"pool": load_settings().quantizer_pool} | kwargs)

    def execute(self, context: Context) -> None:
        with stage(Stage.QUANTIZE) as job:
            settings = job.services.settings
            if not (shared := job.record.artifact):
                destination = artifacts.held_uri(job.services.registry, job.attempt)
                self.run_pod(
                    context,
                    quantizer_pod(job.record, job.attempt, destination, settings),
                    QUANTIZER,
                    job,
                )
        if shared:
            raise AirflowSkipException(f"No pod is needed: {shared.built_by} built {shared.uri}")


class SweepPodOperator(TryoutPodOperator):
    """Runs `tryout profile`, which saves each point to S3 and carries on from what it finds there."""

    def execute(self, context: Context) -> None:
        with measurement_step() as job:
            settings = job.services.settings
            if not (measured := profile.is_measured(job)):
                url, sweep = deploy.serving_url(job) or "", profile.sweep_of(job)
                manifest = sweep_pod(job.record, job.measurement, url, sweep, job.report_uri, settings)
                self.run_pod(context, manifest, SWEEP, job)
        if measured:
            raise AirflowSkipException("No pod is needed: the summary is there.")
