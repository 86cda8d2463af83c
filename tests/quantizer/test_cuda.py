"""The CUDA path against the CPU's. Needs only torch, safetensors, numpy, transformers and pytest."""

from dataclasses import replace

import pytest
import torch

from tests.quantizer.checkpoints import editing_weights, load, quantize
from tests.tiny_models import make_model
from tryout_quantizer import reader
from tryout_quantizer.errors import Refused
from tryout_quantizer.kernels import cpu, cuda
from tryout_quantizer.profiles import PROFILES

pytestmark = pytest.mark.gpu
DATA_FREE = [name for name, profile in PROFILES.items() if profile.scheme and not profile.calibrated]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("profile", DATA_FREE)
def test_the_same_bytes_and_fidelity_as_on_the_cpu(profile, dtype, tmp_path, out, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_ELEMENTS", 4096)  # so that many blocks are in flight at once
    monkeypatch.setattr(reader, "LOCAL_READ_BYTES", 8192)
    source = make_model(tmp_path / "model", "qwen3", dtype=dtype)
    on_cpu, on_gpu = (quantize(source, out, profile, device, verify=True) for device in ("cpu", "auto"))
    assert on_gpu.device == "cuda:0"
    assert on_gpu.files == on_cpu.files
    assert on_gpu.fidelity.mean_kl == pytest.approx(on_cpu.fidelity.mean_kl, rel=0.1)


@pytest.mark.parametrize("dtype", ["BF16", "F16"])
@pytest.mark.parametrize("profile", DATA_FREE)
def test_every_finite_value_gets_the_same_bits(profile, dtype):
    values = torch.arange(1 << 16).to(torch.int16).view(cuda.TORCH_DTYPES[dtype])
    values = values[values.isfinite()]  # in order of size, so that tiny groups get tiny scales
    shuffled = values[torch.randperm(len(values), generator=torch.Generator().manual_seed(0))]
    data = torch.cat([values, shuffled]).view(torch.uint8).numpy().tobytes()
    scheme = replace(PROFILES[profile].scheme, group_size=32 if PROFILES[profile].grouped else None)
    on_cpu, on_gpu = (
        [bytes(part) for part in kernel.quantize_rows(data, dtype, 128, scheme, dtype)]
        for kernel in (cpu, cuda.CudaKernel("cuda:0"))
    )
    assert on_gpu == on_cpu


@pytest.mark.parametrize("architecture", ["mistral-nemo", "mixtral", "qwen2", "qwen3-moe"])
def test_other_architectures(architecture, tmp_path, out):
    source = make_model(tmp_path / "model", architecture, shards=3)
    on_cpu, on_gpu = (quantize(source, out, "w4a16", device, verify=True) for device in ("cpu", "cuda"))
    assert on_gpu.files == on_cpu.files
    assert on_gpu.fidelity.mean_kl == pytest.approx(on_cpu.fidelity.mean_kl, rel=0.01)


def test_a_reward_model(tmp_path, out):
    source = make_model(tmp_path / "model", reward=True)
    on_cpu, on_gpu = (quantize(source, out, "w4a16", device, verify=True) for device in ("cpu", "cuda"))
    assert on_gpu.files == on_cpu.files
    assert on_gpu.fidelity.score_agreement == pytest.approx(on_cpu.fidelity.score_agreement, abs=0.001)


@pytest.mark.parametrize("dora", [False, True])
def test_an_adapter(dora, model, tmp_path, out):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False, use_dora=dora)
    peft.get_peft_model(load(model, "auto"), config).save_pretrained(tmp_path / "adapter")
    on_cpu, on_gpu = (quantize(tmp_path / "adapter", out, "w4a16", d, verify=True) for d in ("cpu", "cuda"))
    assert on_gpu.files == on_cpu.files != quantize(model, out, "w4a16").files
    assert on_gpu.fidelity.mean_kl == pytest.approx(on_cpu.fidelity.mean_kl, rel=0.01)


@pytest.mark.parametrize("architecture", ["llama", "mixtral", "qwen3-moe"])
def test_tuning_is_repeatable_and_as_good_as_on_the_cpu(architecture, tmp_path, out):
    source = make_model(tmp_path / "model", architecture)
    on_cpu, first, second = (
        quantize(source, out, "w4a16-tuned", d, verify=True) for d in ("cpu", "cuda", "cuda")
    )
    assert first.files == second.files
    assert first.fidelity.mean_kl == pytest.approx(on_cpu.fidelity.mean_kl, rel=0.3)


@pytest.mark.parametrize("value", ["nan", "inf"])
@pytest.mark.parametrize("profile", DATA_FREE)
def test_weights_that_are_not_finite(profile, value, model, out):
    with editing_weights(model) as weights:
        weights["model.layers.0.mlp.up_proj.weight"][3, 4] = float(value)
    with pytest.raises(Refused, match=r"up_proj.weight holds NaN"):
        quantize(model, out, profile, "cuda")
