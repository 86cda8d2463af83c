"""What docs/first-cluster.md has an engineer paste, and the bucket's policy that it applies."""

import json
import re
import subprocess

import botocore.session
import yaml
from botocore import xform_name

from tests.dockerfiles import IMAGES, ROOT, image_name
from tests.documented import commands_under
from tryout.settings import Settings, load_settings

PAGE = "first-cluster.md"
# By S3's manual, for each call that the code makes.
ACTIONS = {
    "abort_multipart_upload": "AbortMultipartUpload",
    "complete_multipart_upload": "PutObject",
    "create_multipart_upload": "PutObject",
    "delete_object": "DeleteObject",
    "delete_objects": "DeleteObject",
    "get_bucket_versioning": "GetBucketVersioning",
    "get_object": "GetObject",
    "head_object": "GetObject",
    "list_multipart_uploads": "ListBucketMultipartUploads",
    "list_objects_v2": "ListBucket",
    "list_parts": "ListMultipartUploadParts",
    "put_object": "PutObject",
    "upload_part": "PutObject",
}


def test_the_policy_allows_each_call_in_the_code_and_no_other():
    operations = set(map(xform_name, botocore.session.get_session().get_service_model("s3").operation_names))
    files = [*(ROOT / "include/tryout").rglob("*.py"), *(ROOT / "quantize_image").rglob("*.py")]
    words = {word for file in files for word in re.findall(r"\w+", file.read_text())}
    # The guide makes the bucket, and the session is one of Airflow's database.
    calls = operations & words - {"create_bucket", "create_session"}
    policy = json.loads((ROOT / "include/deploy/s3/models-policy.json").read_text())
    allowed = {action for statement in policy["Statement"] for action in statement["Action"]}
    assert allowed == {f"s3:{ACTIONS[call]}" for call in calls}


def test_each_file_that_it_names_is_there():
    text = (ROOT / "docs" / PAGE).read_text().replace("$H/", "include/deploy/helm/")
    named = set(re.findall(r"include/deploy/[\w./-]*", text))
    assert "include/deploy/helm/serve" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_values_that_it_writes_are_valid_settings(tmp_path, monkeypatch):
    names = commands_under(PAGE, "1. Name things")[0].partition("make .env")[0]
    subprocess.run(["bash", "-euc", names + commands_under(PAGE, "7. Airflow")[0]], cwd=tmp_path, check=True)
    mine = yaml.safe_load((tmp_path / "mine.yaml").read_text())
    shipped = yaml.safe_load((ROOT / "include/deploy/helm/values.yaml").read_text())
    assert [variable for variable in shipped["env"] if variable not in mine["env"]] == []
    for variable in mine["env"]:
        assert variable["name"].removeprefix("TRYOUT_").lower() in Settings.model_fields
        monkeypatch.setenv(variable["name"], variable["value"])
    settings = load_settings()
    builds = subprocess.check_output(["bash", "-euc", f"{names}make --dry-run images"], cwd=ROOT, text=True)
    airflow = f"{mine['defaultAirflowRepository']}:{shipped['defaultAirflowTag']}"
    for image in (airflow, settings.quantizer_image, settings.profiler_image, settings.router_image):
        assert f"--file {IMAGES[image_name(image)].dockerfile} --tag {image} " in builds
