"""The disk that the quantizer's pod requests."""

import pytest

from tests import rendered
from tryout.domain.sizing import Footprint
from tryout.settings import Settings

GIB = 1 << 30
HALF = {"footprint": Footprint(weight_bytes=15 * GIB, cache_bytes_per_token=1, kv_heads=1, divides_by=1)}


def pod_for(settings, profile="w8a16", **facts):
    model = rendered.RECORD.model.model_copy(update={"source_bytes": 30 * GIB} | facts)
    record = rendered.RECORD.model_copy(update={"quantization": profile, "model": model})
    return rendered.quantizer(Settings(**settings), record)


@pytest.mark.parametrize(
    ("settings", "changes", "gib"),
    [
        ({}, {}, 30),
        ({}, HALF, 45),
        ({}, HALF | {"profile": "w4a16-tuned"}, 30),
        ({"verify": False}, HALF | {"profile": "nvfp4a16"}, 30),
        ({"verify": False}, {"profile": "w4a16-tuned"}, 30),
        ({"quantizer_scratch_bytes": 10 * GIB}, {}, 10),
        ({"verify": False}, {"base_commit": "b" * 40}, 8),
        ({}, {"source_bytes": None, "parameters": 3 * GIB}, 7),  # as an earlier version stored it
    ],
)
def test_it_requests_what_the_quantizer_may_keep(settings, changes, gib):
    pod = pod_for(settings, **changes)
    container = rendered.container_of(pod)
    variables = {entry["name"]: entry["value"] for entry in container["env"]}
    assert variables["TRYOUT_QUANTIZER_SCRATCH_BYTES"] == str(gib * GIB)
    assert container["resources"]["requests"]["ephemeral-storage"] == f"{(gib + 1) * 1024}Mi"
    (name,) = [
        mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == variables["TMPDIR"]
    ]
    assert {"name": name, "emptyDir": {}} in pod["spec"]["volumes"]


@pytest.mark.parametrize(("settings", "profile"), [({"verify": False}, "w8a16"), ({}, "none")])
def test_a_source_that_is_read_once_needs_none(settings, profile):
    assert (
        "ephemeral-storage" not in rendered.container_of(pod_for(settings, profile))["resources"]["requests"]
    )


def test_with_no_scratch_space_the_quantizer_is_told_so():
    container = rendered.container_of(pod_for({"quantizer_scratch_bytes": 0}))
    assert {"name": "TRYOUT_QUANTIZER_SCRATCH_BYTES", "value": "0"} in container["env"]
    assert "ephemeral-storage" not in container["resources"]["requests"]
