"""The artifact and its manifest: deterministic, complete or visibly not, and never someone else's files."""

import hashlib
import json
from itertools import count

import pytest

from tests.quantizer.checkpoints import contents, quantize
from tests.tiny_models import make_model
from tryout_quantizer import reader, rounding
from tryout_quantizer.errors import Refused
from tryout_quantizer.kernels import cpu
from tryout_quantizer.manifest import MANIFEST_NAME, Fidelity, FileEntry, Manifest
from tryout_quantizer.profiles import PROFILES
from tryout_quantizer.stores import folder

# As format 1 wrote it. Every later release must open this very text.
FORMAT_1 = """{"artifact_key": "ab", "profile": "w4a16", "format_version": 1, "group_size": 64,
"files": [{"name": "model.safetensors", "size": 7, "sha256": "cd"}], "source": "org/model",
"source_commit": "ef", "base": null, "base_commit": null, "architecture": "LlamaForCausalLM",
"kind": "chat", "parameters": 9, "source_bytes": 18, "quantized_share": 0.75, "device": "cpu",
"phase_seconds": {"plan": 0.5}, "fidelity": {"mean_kl": 0.25, "top1_agreement": 0.5,
"score_agreement": null, "tokens": 512, "text_sha256": "01"}}"""


def files_on_disk(place):
    listed = sorted(contents(place).items())
    return [FileEntry(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in listed]


def test_the_manifest_describes_the_files(model, out):
    manifest = quantize(model, out, verify=True)
    assert Manifest.from_json((out / MANIFEST_NAME).read_text()) == manifest
    assert manifest.files == files_on_disk(out)
    assert list(manifest.phase_seconds) == ["plan", "quantize", "verify"]
    assert manifest.quantized_share == 2 * 147_456 / 321_152


def test_stored_manifests_open_in_other_releases():
    manifest = Manifest.from_json(FORMAT_1)
    assert manifest.files == [FileEntry("model.safetensors", 7, "cd")]
    assert manifest.fidelity == Fidelity(0.25, 0.5, None, 512, "01")
    later = json.loads(FORMAT_1)
    later["signature"] = later["files"][0]["crc"] = later["fidelity"]["entropy"] = 1
    assert Manifest.from_json(json.dumps(later)) == manifest


@pytest.mark.parametrize("text", ["", "[]", "null", "{}", '{"files": [1]}', FORMAT_1[:-9]])
def test_other_text_is_no_manifest(text):
    with pytest.raises(ValueError, match="not a Tryout manifest"):
        Manifest.from_json(text)


@pytest.mark.parametrize("profile", PROFILES)
def test_the_output_does_not_depend_on_how_the_work_is_split(profile, model, out, monkeypatch):
    expected = quantize(model, out, profile).files
    monkeypatch.setattr(reader, "BLOCK_ELEMENTS", 3000)
    monkeypatch.setattr(reader, "LOCAL_READ_BYTES", 10_000)
    monkeypatch.setattr(cpu, "CHUNK_ELEMENTS", 700)
    monkeypatch.setattr(rounding, "allowed_cores", lambda: 7)
    assert quantize(model, out, profile).files == expected


def test_a_new_result_replaces_an_old_one_and_spares_notes(model, out, tmp_path):
    quantize(make_model(tmp_path / "sharded", shards=3), out, "none")
    (out / "notes.md").write_text("mine")
    written = quantize(model, out).files
    assert contents(out).keys() == {"notes.md", *(entry.name for entry in written)}


@pytest.mark.parametrize("earlier_result", [False, True])
def test_files_of_someone_else_are_never_touched(earlier_result, model, out):
    out.mkdir()
    if earlier_result:
        quantize(model, out)
    (out / ("mine.safetensors" if earlier_result else "config.json")).write_text("mine")
    before = contents(out)
    with pytest.raises(Refused, match="which this command did not write"):
        quantize(model, out)
    assert contents(out) == before


def test_a_manifest_cannot_have_files_outside_deleted(model, out):
    out.mkdir()
    (out / MANIFEST_NAME).write_text(
        json.dumps({"files": [{"name": "../model/tokenizer.json"}, {"name": ".."}]})
    )
    quantize(model, out)
    assert (model / "tokenizer.json").exists()


def test_destinations_that_will_not_do(model, out):
    quantize(model, out)
    (model.parent / "link").symlink_to(out)
    for destination, cause in [
        (model.parent / "link", "the source itself"),
        (model / "config.json", "cannot be a folder"),
        ("gs://bucket/model", "is no destination"),
    ]:
        with pytest.raises(Refused, match=cause):
            quantize(out, destination, "none")


class Killed(BaseException):
    pass


def test_a_kill_before_any_change_leaves_nothing_false_and_a_rerun_mends_it(tmp_path, out, monkeypatch):
    old, new = make_model(tmp_path / "old", shards=3), make_model(tmp_path / "new", seed=1, shards=2)
    expected = quantize(new, tmp_path / "expected", "none").files
    for moment in count():
        quantize(old, out, "none")
        changes = count()

        def mortal(change, moment=moment, changes=changes):
            def attempt(*arguments, **options):
                if next(changes) >= moment:  # the dead clean nothing up either
                    raise Killed
                return change(*arguments, **options)

            return attempt

        with monkeypatch.context() as patch:
            patch.setattr(folder.Path, "replace", mortal(folder.Path.replace))
            patch.setattr(folder.Path, "unlink", mortal(folder.Path.unlink))
            try:
                quantize(new, out, "none")
                break
            except Killed:
                pass
        present = set(files_on_disk(out))
        if (out / MANIFEST_NAME).exists():
            assert set(Manifest.from_json((out / MANIFEST_NAME).read_text()).files) <= present
        assert quantize(new, out, "none").files == expected == files_on_disk(out)
    assert moment > 20
