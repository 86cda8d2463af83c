"""A submission's way to `deployed`, and what can be done with it there."""

import json
import re
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests import direct
from tests.documented import commands_under
from tests.embedded_stack import API, eventually
from tests.environments import succeed
from tests.faults.injection import plant_service

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def deployed(stack, publish):
    """Submitted through Airflow's own route, from a private repository whose name starts with a digit."""
    conf = {"model_repo": publish("01-ai/Yi-1.5-6B", private=True), "display_name": "{{ 7 * 7 }} <b>"}
    run = stack.trigger("submit_model", conf, stack.logged_in("author"))
    (record,) = eventually(lambda: stack.get(f"{API}/submissions", run_id=stack.get(run)["dag_run_id"]))
    record = stack.finished(record)
    assert record["status"] == "deployed", record["failure"]
    yield record
    direct.remove(stack, record)


def test_the_record_tells_the_story(deployed, hub):
    assert deployed["submission_id"] == "m-01-ai-yi-1-5-6b_v1"
    assert deployed["display_name"] == "{{ 7 * 7 }} <b>"
    assert deployed["model"]["commit"] == hub.repositories["01-ai/Yi-1.5-6B"].branches["main"]
    assert [(event["status"], event["actor"]) for event in deployed["events"]] == [
        ("pending", "author"),
        ("deployed", "author"),
    ]
    assert [stage["stage"] for stage in deployed["stages"]] == [
        "register",
        "quantize",
        "fidelity",
        "queue",
        "deploy",
        "stress",
    ]
    assert 0 < deployed["fidelity"]["mean_kl"] < 0.02
    assert (deployed["stress"]["requests"], deployed["stress"]["failed"]) == (5, 0)


def test_only_the_service_and_its_predictor_are_left_in_the_cluster(stack, deployed):
    service, predictor = stack.workloads(deployed)
    assert service["metadata"]["name"] == "m-01-ai-yi-1-5-6b-v1"
    assert service["spec"]["predictor"]["model"]["storageUri"] == deployed["artifact"]["uri"]
    assert "-predictor-" in predictor["metadata"]["name"]
    models = httpx.get(f"{deployed['service_url']}/models").json()["data"]
    assert [model["id"] for model in models] == [deployed["submission_id"]]


def test_the_sensor_deferred_and_the_pods_output_reached_the_task_log(stack, deployed):
    run = stack.run_of(deployed)
    assert "DEFERRED" in stack.task_log(run, "serve.wait_until_ready")
    assert "[base]" in stack.task_log(run, "quantize")


def test_each_task_links_to_its_page_and_the_s3_tasks_show_their_keys(stack, deployed):
    run, bucket = stack.run_of(deployed), stack.state.bucket
    tasks = stack.tasks(run)
    links = {stack.get(f"{run}/taskInstances/{task}/links")["extra_links"]["Submission"] for task in tasks}
    assert links == {f"/plugin/tryout/tryout/submissions/{deployed['submission_id']}"}
    made, manifest, report = (
        stack.get(f"{run}/taskInstances/{task}")["rendered_fields"]
        for task in ("create_bucket", "confirm_manifest", "serve.store_report")
    )
    assert (made["bucket_name"], manifest["bucket_name"], report["s3_bucket"]) == (bucket,) * 3
    assert manifest["bucket_key"] in stack.artifact_keys(deployed)
    assert stack.keys(f"/reports/{deployed['submission_id']}/1/stress") == [report["s3_key"]]


def test_logs_tell_its_story_with_the_pods_output_and_no_secret(stack, hub, deployed):
    lines = stack.tryout("logs", deployed["submission_id"], "--json").json
    assert [line["at"] for line in lines] == sorted(line["at"] for line in lines)
    assert list(dict.fromkeys(line["source"] for line in lines if line["source"] != "status")) == [
        "register", "quantize", "quantizer pod", "fidelity", "queue", "lease", "deploy", "stress",
    ]  # fmt: skip
    shown = stack.tryout("logs", deployed["submission_id"]).stdout
    assert "done in" in shown
    assert "deployed (author)" in shown
    assert not any(secret in shown for secret in (hub.token, stack.state.s3_secret_key, "%s"))


def test_metrics_count_it_and_take_their_own_token(stack, deployed):
    metrics = stack.metrics()
    listed = stack.get(f"{API}/submissions", status="deployed")
    assert metrics["tryout_submissions", "deployed"] == len(listed)
    assert metrics["tryout_gpus_held", "submission"] == sum(r["submission_type"] == "model" for r in listed)
    assert metrics["tryout_stage_seconds_count", "stress"] >= 1
    rules = (Path(__file__).parents[2] / "include/monitoring/alerts.yaml").read_text()
    assert set(re.findall(r"tryout_\w+", rules)) <= {name for name, *_ in metrics}

    def status(path, token):
        return (
            stack.logged_in(None)
            .get(f"{API}/{path}", headers={"Authorization": f"Bearer {token}"})
            .status_code
        )

    assert [
        status("metrics", "for-prometheus"),
        status("metrics", "wrong"),
        status("submissions", "for-prometheus"),
    ] == [200, 403, 403]
    assert stack.logged_in(None).get(f"{API}/metrics").status_code == 401
    assert stack.logged_in("reader").get(f"{API}/metrics").status_code == 200


def test_reconcile_leaves_it_alone_and_spares_a_young_orphan(stack, deployed):
    before = stack.workloads(deployed)
    stray = plant_service(stack, "young-stray", before[0]["metadata"]["labels"])
    assert stack.metrics()["tryout_last_good_reconcile_timestamp_seconds",] == 0
    findings = stack.reconcile()
    assert [found["outcome"] for found in findings if "young-stray" in found["subject"]] == ["left"]
    assert not [found for found in findings if deployed["submission_id"] in found["subject"]]
    stack.cluster.delete(stray)
    assert (stack.record(deployed), stack.workloads(deployed)) == (deployed, before)


def test_the_stress_report_is_in_the_bucket(stack, deployed):
    (key,) = stack.keys(f"/reports/{deployed['submission_id']}/")
    assert json.load(stack.s3.get_object(Bucket=stack.state.bucket, Key=key)["Body"]) == deployed["stress"]


def test_list_show_and_chat(stack, deployed):
    submission_id = deployed["submission_id"]
    assert stack.tryout("show", submission_id, "--json").json == deployed
    assert deployed in stack.tryout("list", "--status=deployed", "--json").json
    assert deployed["service_url"] in stack.tryout("show", submission_id).stdout
    assert submission_id in stack.tryout("list", env=stack.exported).stdout
    greedy = stack.tryout("chat", submission_id, "Hello {name}", "--temperature=0", "--json").json["reply"]
    turns = stack.tryout("chat", submission_id, "--temperature=0", typed="Hello {name}\n\nAnd then?\n")
    assert turns.returncode == 0
    assert greedy.strip()
    assert turns.stdout.startswith(greedy.strip())


def test_the_manuals_python_example_submits_waits_and_chats(stack, deployed):
    (example,) = commands_under("python.md", "Submit, wait and chat", "python")
    example = example.replace("HuggingFaceTB/SmolLM2-135M-Instruct", deployed["model_repo"])
    first_line, reply = succeed(sys.executable, "-c", example, env=stack.env).stdout.split("\n", 1)
    submission_id, status = first_line.split()
    direct.remove(stack, {"submission_id": submission_id})
    assert (status, bool(reply.strip())) == ("deployed", True)


def test_the_shell_completes_its_id(stack, deployed):
    typing = {"_TRYOUT_COMPLETE": "complete_bash", "COMP_WORDS": "tryout show m-01-", "COMP_CWORD": "2"}
    assert stack.tryout(env=typing).stdout.split() == [deployed["submission_id"]]


def test_its_export_is_a_service_that_tryout_leaves_alone(stack, deployed):
    exported = stack.tryout("export", deployed["submission_id"]).stdout
    service = yaml.safe_load(exported)
    assert service["spec"]["predictor"]["model"]["storageUri"] == deployed["artifact"]["uri"]
    assert "tryout/" not in exported.replace("s3://tryout/", ""), "reconcile would take it for its own"
    assert service["metadata"]["name"] != deployed["service_name"]


def test_a_conversation_longer_than_the_window_is_cut(stack, deployed):
    assert stack.tryout("chat", deployed["submission_id"], "a long story " * 2000).returncode == 0


def test_the_stress_command_works_on_the_service(stack, deployed):
    result = stack.tryout("stress", deployed["service_url"], "--model", deployed["submission_id"], "--json")
    assert (result.returncode, result.json["failed"]) == (0, 0)


def test_clearing_the_finished_run_changes_nothing(stack, deployed):
    run, before = stack.run_of(deployed), (stack.workloads(deployed), stack.story(deployed))
    stack.http.post(f"{run}/clear", json={"dry_run": False}).raise_for_status()
    assert stack.finished(deployed) == deployed
    assert stack.tasks(run)["register"]["try_number"] == 2
    assert (stack.workloads(deployed), stack.story(deployed)) == before


def test_a_model_with_no_chat_template_is_deployed(stack, publish):
    def drop_template(folder):
        config = json.loads((folder / "tokenizer_config.json").read_text())
        del config["chat_template"]
        (folder / "tokenizer_config.json").write_text(json.dumps(config))

    base = direct.deploy(stack, publish("t/base", drop_template))
    assert (base["failure"], base["model"]["route"]) == (None, "completions")
    assert stack.tryout("chat", base["submission_id"], "Hello").returncode == 0
    direct.remove(stack, base)


def test_only_the_owner_or_an_admin_can_tear_it_down(stack, deployed):
    other = stack.logged_in("other")
    assert other.post(f"{API}/submissions/{deployed['submission_id']}/teardown").status_code == 403
    run = stack.trigger("teardown_submission", {"submission_id": deployed["submission_id"]}, other)
    assert stack.outcome(run) == "failed"
    assert "belongs to author" in stack.task_log(run, "begin_teardown")
    assert stack.record(deployed) == deployed
