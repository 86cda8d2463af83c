"""Set a test up on a running stack by calling the workflows, at a quarter of an Airflow run's cost.

The registry, the cluster, the bucket, the quantizer and the predictor are the real ones. The run that the
record names does not exist, so a test of a DAG, a task's log or a pod's output submits through Airflow.
"""

import os
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import torch
from kubernetes.config import new_client_from_config

from tests.embedded_stack import API, eventually
from tryout.clients.airflow_api import new_run
from tryout.clients.cluster import Cluster
from tryout.clients.store import ObjectStore
from tryout.domain.errors import PermanentError
from tryout.domain.lifecycle import SUBMIT_DAG, Stage
from tryout.registry import artifacts
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.services import Services
from tryout.settings import load_settings
from tryout.workflows import attempt, bases, build, capacity, register, teardown
from tryout.workflows import deploy as serving
from tryout_quantizer import cli as quantizer

torch.set_num_threads(1)  # a second thread would spin while it waits for a busy core


def submit(stack, model_repo, owner="admin", **fields):
    """Give the record once it is deployed or has failed."""
    with patch.dict(os.environ, stack.airflow_environment() | stack.exported):
        services, run = _services(stack), new_run(SUBMIT_DAG, owner)
        this = register.register(services, "model", {"model_repo": model_repo, **fields}, run)
        with suppress(PermanentError):
            for stage, step in _STEPS:
                with attempt.working_on(services, this, stage, step.__name__) as job:
                    step(job)
        attempt.conclude(services, this)
    return stack.get(f"{API}/submissions/{this.submission_id}")


def deploy(stack, model_repo, owner="admin", **fields):
    record = submit(stack, model_repo, owner, **fields)
    assert record["status"] == "deployed", record["failure"]
    return record


def remove(stack, *records):
    """Tear them down. A blend or a best-of model must come before what it needs."""
    with patch.dict(os.environ, stack.airflow_environment()):
        services = _services(stack)
    for submission_id in (record["submission_id"] for record in records):
        teardown.begin(services, submission_id, "admin", None)
        record = get_record(services.registry, submission_id)
        teardown.delete_service(services, record)
        teardown.delete_files(services, record)
        teardown.finish(services, record, "admin")


def _services(stack):
    def delete_keys(bucket, keys):
        stack.s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys]})

    def ensure_bucket(bucket):
        if bucket not in [found["Name"] for found in stack.s3.list_buckets()["Buckets"]]:
            stack.s3.create_bucket(Bucket=bucket)

    settings = load_settings()
    ensure_bucket(settings.bucket)
    return Services(
        settings,
        Registry(settings.registry_url, settings.limits),
        ObjectStore(lambda: stack.s3, ensure_bucket, delete_keys),
        Cluster(partial(new_client_from_config, str(stack.home.airflow_kubeconfig)), settings.namespace),
        None,
    )


def _claim(job):
    assert build.claim_artifact(job, lambda *_: False), "another submission is building its artifact"


def _quantize(job):
    if job.record.is_shared:
        build.store_adapter(job)
    elif not job.record.artifact:
        destination = artifacts.held_uri(job.services.registry, job.attempt)
        pod = build.quantizer_pod(job.record, job.attempt, destination, job.services.settings)
        assert quantizer.run(pod["spec"]["containers"][0]["args"]) == 0


def _take_gpus(job):
    if job.record.is_shared:
        bases.find_base(job, start_run=None)
        assert bases.base_serves(job), "its base must serve already"
    assert capacity.queue_for_gpus(job) is None, "no GPU is free"


def _serve(job):
    serving.apply_service(job)
    eventually(lambda: serving.ready_url(job), interval=0.2)


_STEPS = (
    (Stage.REGISTER, register.pin_source),
    (Stage.QUANTIZE, _claim),
    (Stage.QUANTIZE, _quantize),
    (Stage.FIDELITY, build.accept_artifact),
    (Stage.QUEUE, _take_gpus),
    (Stage.DEPLOY, _serve),
    (Stage.STRESS, serving.stress_check),
    (Stage.STRESS, serving.mark_deployed),
)
