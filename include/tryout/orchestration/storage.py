"""The Amazon provider's S3 operators and sensor, told by the registry which keys to work on.

They learn the keys where Airflow renders their templates, so that its tab of rendered fields shows them.
That comes after Jinja, so nothing that a submitter or a model wrote is ever rendered.
"""

from contextlib import suppress
from typing import Any

from airflow.providers.amazon.aws.operators.s3 import (
    S3CreateBucketOperator,
    S3CreateObjectOperator,
    S3DeleteObjectsOperator,
)
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSensorTimeout
from botocore.exceptions import ClientError

from tryout.clients.store import split_uri
from tryout.domain.errors import PermanentError
from tryout.domain.lifecycle import Run, Stage
from tryout.domain.names import Attempt
from tryout.hosting.kinds import goes_through
from tryout.orchestration.connections import connect
from tryout.orchestration.runs import stage, teardown_step
from tryout.orchestration.s3_hook import AnyVendorS3Hook
from tryout.registry import artifacts, attempts
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.settings import load_settings
from tryout.workflows import teardown
from tryout_quantizer.manifest import MANIFEST_NAME

# What a task shows until it has run.
_SOME_ATTEMPT = Attempt("<installation>", "<submission>", 1)


class CreateBucketOperator(S3CreateBucketOperator):
    aws_hook_class = AnyVendorS3Hook

    def __init__(self, during: Stage, **kwargs: Any) -> None:
        super().__init__(bucket_name=load_settings().bucket, **kwargs)
        self.during = during

    def execute(self, context: Context) -> None:
        with stage(self.during):
            try:
                super().execute(context)
            except ClientError:
                if not self.hook.check_for_bucket(self.bucket_name):  # else another run made it first
                    raise


class ManifestSensor(S3KeySensor):
    """The quantizer writes the manifest last, so an artifact that has one is complete."""

    aws_hook_class = AnyVendorS3Hook

    def __init__(self, *, poke_interval: Any = 1, timeout: Any = 30, **kwargs: Any) -> None:
        super().__init__(
            bucket_name=load_settings().bucket,
            bucket_key=_SOME_ATTEMPT.build_prefix + MANIFEST_NAME,
            poke_interval=poke_interval,
            timeout=timeout,
            deferrable=False,  # the provider's trigger would resume the task
            **kwargs,
        )

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        registry = connect().registry
        if attempt := _attempt_of(registry, context):
            with suppress(PermanentError):  # it holds no artifact, or is over, which `execute` deals with
                folder = artifacts.held_uri(registry, attempt)
                self.bucket_name, self.bucket_key = split_uri(folder + MANIFEST_NAME)

    def execute(self, context: Context) -> None:
        with stage(Stage.QUANTIZE) as job:
            if not goes_through(job.record, Stage.QUANTIZE):
                return
            manifest = artifacts.held_uri(job.services.registry, job.attempt) + MANIFEST_NAME
            try:
                super().execute(context)
            except AirflowSensorTimeout:
                raise PermanentError(
                    f"The quantizer ended, but {manifest} is not there. "
                    "Do the pod's Secret and Airflow's connection name the same S3?"
                ) from None


class StoreStressReportOperator(S3CreateObjectOperator):
    aws_hook_class = AnyVendorS3Hook

    def __init__(self, **kwargs: Any) -> None:
        key = _SOME_ATTEMPT.report_key("stress")
        super().__init__(s3_bucket=load_settings().bucket, s3_key=key, data="", replace=True, **kwargs)

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        registry = connect().registry
        if attempt := _attempt_of(registry, context):
            report = get_record(registry, attempt.submission_id).stress
            self.s3_key = attempt.report_key("stress")
            self.data = report.model_dump_json(indent=2) if report else ""

    def execute(self, context: Context) -> None:
        with stage(Stage.STRESS):
            if self.data:
                super().execute(context)


class DeleteFilesOperator(S3DeleteObjectsOperator):
    """Deletes a leaving submission's upload, and its artifact unless another submission shares it."""

    aws_hook_class = AnyVendorS3Hook
    overwrite_rtif_after_execution = True  # which keys may go is only decided as they are deleted

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bucket=load_settings().bucket, keys=[], **kwargs)

    def execute(self, context: Context) -> None:
        deleted: list[str] = []

        def delete_keys(bucket: str, keys: list[str]) -> None:
            self.bucket, self.keys = bucket, keys
            super(DeleteFilesOperator, self).execute(context)
            deleted.extend(keys)
            self.keys = deleted

        services = connect(delete_keys)
        with teardown_step(services) as record:
            teardown.delete_files(services, record)


def _attempt_of(registry: Registry, context: Context) -> Attempt | None:
    """From the context, since `airflow tasks render` sets no current one."""
    run = context["dag_run"]
    return attempts.find(registry, Run(run.dag_id, run.run_id, run.run_after, actor=""))
