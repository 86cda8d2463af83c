"""Passes that follow a download or an upload give what they give afterwards, and end when the job does."""

import json
import threading

import pytest

from tests.quantizer.checkpoints import editing_weights, quantize
from tests.tiny_models import make_model
from tryout_quantizer import fidelity, job, layout, reader
from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.manifest import MANIFEST_NAME
from tryout_quantizer.plan import prepare
from tryout_quantizer.spool import Spool
from tryout_quantizer.stages import in_background
from tryout_quantizer.stores.folder import FolderUpload
from tryout_quantizer.stores.hub import HubFile

pytestmark = pytest.mark.slow

REPO = "org/model"
PAST_THE_HEADER = 100_000
NARROW = {"hidden_size": 64, "intermediate_size": 128}


@pytest.fixture(autouse=True)
def short_text_and_small_requests(monkeypatch):
    text = fidelity.read_text("fidelity").split("\n=====\n")[0]
    monkeypatch.setattr(fidelity, "read_text", lambda name: text)
    monkeypatch.setattr(reader, "REQUEST_BYTES", 100_000)


def weight_bytes_sent(hub):
    return sum(request.sent for request in hub.downloads if request.name.endswith(".safetensors"))


@pytest.mark.parametrize(
    ("profile", "room"), [("w8a16", "all"), ("nvfp4a16", "all"), ("nvfp4a16", "source"), ("w8a16", "none")]
)
def test_the_same_files_and_figures_with_any_room(profile, room, hub, tmp_path, out, monkeypatch):
    source = make_model(tmp_path / "model", shards=2, num_hidden_layers=11, **NARROW)
    monkeypatch.setattr(layout, "SHARD_BYTES", 100_000)
    size = sum(path.stat().st_size for path in source.glob("*.safetensors"))
    monkeypatch.setattr(job, "SCRATCH_BYTES", {"all": 2 * size, "source": size, "none": 0}[room])
    hub.add(REPO, source)
    found, expected = (quantize(place, out, profile, verify=True) for place in (REPO, source))
    assert (found.files, found.fidelity) == (expected.files, expected.fidelity)
    assert (weight_bytes_sent(hub) < 1.5 * size) == (room != "none")


def test_fidelity_is_known_before_the_upload_ends(hub, model, out, monkeypatch):
    measured, compare, finish = threading.Event(), fidelity.compare_logits, FolderUpload.finish

    def compare_and_tell(blocks):
        figures = compare(blocks)
        measured.set()
        return figures

    def finish_later(upload):
        assert measured.wait(120) if upload.path.suffix == ".safetensors" else True
        finish(upload)

    monkeypatch.setattr(fidelity, "compare_logits", compare_and_tell)
    monkeypatch.setattr(FolderUpload, "finish", finish_later)
    hub.add(REPO, model)
    assert 0 < quantize(REPO, out, verify=True).fidelity.mean_kl < 0.001


def test_layers_are_downloaded_in_the_order_of_a_pass(hub, tmp_path, out, monkeypatch):
    hub.add(REPO, make_model(tmp_path / "model", num_hidden_layers=11, **NARROW))
    monkeypatch.setattr(reader, "REQUESTS_IN_FLIGHT", 1)
    tensors, asked, read = prepare(REPO, "w8a16").model.shards[0].tensors, [], HubFile.read
    monkeypatch.setattr(HubFile, "read", lambda file, *span: asked.append(span) or read(file, *span))
    quantize(REPO, out, verify=True)
    norms = [tensor for tensor in tensors if tensor.name.endswith("post_attention_layernorm.weight")]
    came = [t for start, size in asked for t in norms if 0 <= t.start - start < size]
    assert [int(tensor.name.split(".")[2]) for tensor in norms][:4] == [0, 1, 10, 2]
    assert [int(tensor.name.split(".")[2]) for tensor in came][-11:] == list(range(11))


def test_a_stored_byte_that_differs_from_the_measured_one(hub, model, out, monkeypatch):
    write = FolderUpload.write

    def write_wrongly(upload, data):
        write(upload, bytes(len(data)) if upload.file.tell() else data)

    monkeypatch.setattr(FolderUpload, "write", write_wrongly)
    hub.add(REPO, model)
    with pytest.raises(TransferFailed, match="differs from what was written"):
        quantize(REPO, out, verify=True)
    assert not (out / MANIFEST_NAME).exists()


@pytest.mark.parametrize("profile", ["w8a16", "nvfp4a16"])
@pytest.mark.parametrize(("fault", "times"), [(503, 1000), ("flip", 1), ("nan", 1)])
def test_a_bad_download_ends_every_pass_and_is_worth_a_retry(fault, times, profile, hub, model, out):
    hub.add(REPO, model)
    hub.fail(fault, times=times, past=PAST_THE_HEADER)
    with pytest.raises(TransferFailed, match=r"in 7 tries|match the digest|arrived damaged"):
        quantize(REPO, out, profile, verify=True)
    assert json.loads((out / "tryout-unfinished.json").read_text())["files"]
    assert not (out / MANIFEST_NAME).exists()


@pytest.mark.parametrize(
    ("value", "cause"), [(1e30, "original model overflows"), (float("nan"), "holds NaN")]
)
@pytest.mark.parametrize("room", [0, 1 << 30])
def test_a_bad_model_is_refused(value, cause, room, hub, model, out, monkeypatch):
    monkeypatch.setattr(job, "SCRATCH_BYTES", room)
    with editing_weights(model) as stored:
        stored["model.layers.0.post_attention_layernorm.weight"][:] = value
    hub.add(REPO, model)
    with pytest.raises(Refused, match=cause):
        quantize(REPO, out, "nvfp4a16", verify=True)
    assert not list(out.iterdir())


def test_a_spool_gives_bytes_once_they_are_there_and_an_error_once_they_never_will_be():
    spool = Spool()
    early, never = (in_background(lambda size=size: spool.read(1, size)) for size in (4, 40))
    for start, data in [(4, b"ef"), (0, b"ab"), (7, bytes(50)), (2, b"cd")]:
        spool.write(start, data)
    assert early.result(60) == b"bcde"
    spool.close()
    assert isinstance(never.exception(60), InterruptedError)
