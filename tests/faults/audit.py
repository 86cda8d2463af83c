"""Whether every status is true and nothing is left over, judged without any of `reconcile`'s code."""

from itertools import pairwise

import httpx

from tests.embedded_stack import API
from tryout.domain.names import SUBMISSION_LABEL
from tryout.local.cluster.bootstrap import ALL_PODS, ALL_SERVICES


def all_records(stack):
    records = []
    while page := stack.get(f"{API}/submissions", limit=500, offset=len(records)):
        records += page
    return records


def assert_all_is_true(stack):
    records = all_records(stack)
    assert [r["submission_id"] for r in records if r["status"] in ("pending", "tearing_down")] == []
    deployed = [record for record in records if record["status"] == "deployed"]
    served = [record for record in deployed if not record["base_id"]]
    for path in (ALL_SERVICES, ALL_PODS):
        owners = [item["metadata"]["labels"][SUBMISSION_LABEL] for item in stack.cluster.items(path)]
        assert sorted(owners) == sorted(record["submission_id"] for record in served), path
    assert sorted(key.split("/")[-3] for key in stack.keys("/adapters/")) == sorted(
        record["submission_id"] for record in deployed if record["base_id"]
    )
    for record in deployed:
        assert httpx.get(f"{record['service_url']}/models").is_success
    unfinished = stack.s3.list_multipart_uploads(Bucket=stack.state.bucket).get("Uploads", [])
    keys = stack.keys("/artifacts/") + stack.keys("/uploads/") + [upload["Key"] for upload in unfinished]
    assert {f"s3://{stack.state.bucket}/{key.rpartition('/')[0]}/" for key in keys} == {
        record["artifact"]["uri"] for record in records if record["artifact"]
    }
    metrics = stack.metrics()
    assert (metrics["tryout_gpus_held", "submission"], metrics["tryout_gpus_held", "twin"]) == (
        sum(record["submission_type"] == "model" for record in served),
        0,
    )
    assert len(list((stack.home.root / "pods").glob("*"))) == len(served), "a pod's copy of a model is left"
    for record in records:
        statuses = [(event["status"], event["asleep"]) for event in record["events"]]
        assert all(earlier != later for earlier, later in pairwise(statuses)), record["events"]
        assert statuses[-1] == (record["status"], record["asleep"])
        assert not record["waking"]
        assert record["artifact"] or not record["asleep"]
        assert (record["status"] == "failed") == bool(record["failure"])
        assert "running" not in [run["state"] for run in record["measurements"].values()]


def reconcile_and_audit(stack):
    findings = stack.reconcile()
    assert [found for found in findings if found["outcome"] != "mended"] == []
    assert_all_is_true(stack)
    return findings


def tear_everything_down(stack):
    if left := [record for record in all_records(stack) if record["status"] != "torndown"]:
        stack.tear_down(*left)
