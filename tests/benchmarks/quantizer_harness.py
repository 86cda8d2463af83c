"""What the quantizer's benchmarks share: checkpoints, the peer's environment, and measured processes."""

import argparse
import compileall
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from tests.tiny_models import make_model, tensor_shapes, write_json

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "quantize_image"))  # a bare GPU box has the checkout but no installed package

from tryout_quantizer.devices import allowed_cores  # noqa: E402
from tryout_quantizer.kernels.build import build, library_path  # noqa: E402
from tryout_quantizer.tensors import Tensor, encode_header  # noqa: E402

PEER = "llmcompressor==0.15.0"
WIDTHS_7B = {
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_attention_heads": 32,
    "num_key_value_heads": 32,
    "vocab_size": 32000,
}
WIDTHS_12B = {
    "hidden_size": 5120,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 131072,
}

# A child's peak memory starts at its parent's, so a small interpreter stands between us and the measured one.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    default = Path(tempfile.gettempdir()) / "tryout-quantizer-benchmarks"
    parser.add_argument(
        "--work", type=Path, default=default, help="keeps checkpoints and the peer between runs"
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--device", default="auto")
    return parser


def add_peer_options(parser):
    parser.add_argument("--peer", type=Path, help="reuse this environment, which has llmcompressor")
    parser.add_argument("--no-peer", action="store_true", help="measure only Tryout")


def prepare_checkout():
    """What installing does: the bytecode, and the C kernel if there is a compiler."""
    compileall.compile_dir(ROOT / "quantize_image", quiet=1)
    if not library_path().exists():
        build()


def describe_machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{allowed_cores()} cores of {cpu}, {gpu}, Python {platform.python_version()}"


def peer_command(options):
    folder = options.peer or options.work / "peer"
    python, ready = folder / "bin" / "python", folder / "installed"
    if not (options.peer or ready.exists()):
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        same_torch = f"torch=={torch.__version__.partition('+')[0]}"
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER, same_torch], check=True)
        ready.touch()
    return [python, Path(__file__).with_name("quantizer_peer.py")]


def tryout_command(source, destination, profile, device, *more):
    return [
        sys.executable,
        "-m",
        "tryout_quantizer",
        source,
        destination,
        "--profile",
        profile,
        "--device",
        device,
        *more,
    ]


def measure(command, output=None, env=None):
    """The whole process, from before the interpreter starts until after it exits."""
    if output:
        shutil.rmtree(output, ignore_errors=True)
    os.sync()  # or this run would pay for writing out the last one's files
    env = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "quantize_image"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        **(env or {}),
    }
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    result = subprocess.run(launch, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-3000:]}")
    return Cost(*map(float, result.stdout.split()))


def median(costs):
    return Cost(statistics.median(c.seconds for c in costs), statistics.median(c.mebibytes for c in costs))


def interleaved(commands, outputs, runs):
    """Each command's median cost. They take turns, so that a slow spell of the machine hits all alike."""
    rounds = [{name: measure(commands[name], outputs[name]) for name in commands} for _ in range(runs)]
    return {name: median([costs[name] for costs in rounds]) for name in commands}


def find_model(name, work):
    """`7b-widths`, `12b-widths`, `12b`, a folder, or a hub id."""
    if name == "7b-widths":
        return wide_checkpoint(work, layers=4)
    if name in ("12b-widths", "12b"):  # Mistral-Nemo's shapes: four of its layers, or all 24.5 GB
        layers = 40 if name == "12b" else 4
        return random_checkpoint(work / name, "mistral-nemo", WIDTHS_12B, layers, shards=5)
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "merges.txt", "model*.safetensors"]
    return Path(snapshot_download(name, local_dir=work / name.replace("/", "--"), allow_patterns=patterns))


def wide_checkpoint(work, layers):
    """Llama-2-7B's widths with normal random weights, in one bfloat16 file: 2 GiB at four layers."""
    return random_checkpoint(work / f"7b-widths-{layers}", "llama", WIDTHS_7B, layers)


def random_checkpoint(folder, architecture, widths, layers, shards=1):
    if (folder / "complete").exists():
        return folder
    config = json.loads((make_model(folder, architecture) / "config.json").read_text())
    config |= widths | {"num_hidden_layers": layers}
    write_json(folder / "config.json", config)
    tensors = [Tensor(name, "BF16", shape) for name, shape in sorted(tensor_shapes(config).items())]
    noise = torch.randn(
        max(t.elements for t in tensors) + len(tensors), generator=torch.Generator().manual_seed(0)
    )
    noise = noise.mul_(0.02).bfloat16()
    noise[100_000:130_000:2], noise[100_001:130_000:2], noise[::1001] = 0.0, -0.0, -0.0  # rows of zeros too
    shifts = {tensor: shift for shift, tensor in enumerate(tensors)}

    def write(name, held):
        with (folder / name).open("wb") as file:
            file.write(encode_header(held))
            for tensor in held:
                values = noise[shifts[tensor] :][: tensor.elements]
                file.write((values + 1 if "norm" in tensor.name else values).view(torch.uint8).numpy())

    files = split_into_files(tensors, shards)
    (folder / "model.safetensors").unlink()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, files, files.values()))
    if shards > 1:
        weight_map = {tensor.name: name for name, held in files.items() for tensor in held}
        write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": weight_map})
    (folder / "complete").touch()
    return folder


def split_into_files(tensors, shards):
    """Each file's name and tensors, with about as many bytes in each."""
    files, done, total = {}, 0, sum(tensor.size for tensor in tensors)
    for tensor in tensors:
        name = f"model-{done * shards // total + 1:05}-of-{shards:05}.safetensors"
        files.setdefault(name if shards > 1 else "model.safetensors", []).append(tensor)
        done += tensor.size
    return files
