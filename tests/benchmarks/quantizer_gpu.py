"""A GPU against the same machine's CPU: time, peak memory on both sides, and whether the bytes are equal."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager

import torch

from tests.benchmarks import quantizer_harness as harness
from tryout_quantizer.manifest import MANIFEST_NAME, Manifest

PROFILES = ["w8a16", "fp8", "fp8-block", "w8a8", "w4a16", "nvfp4a16"]
POD_CORES = 4  # the default of TRYOUT_QUANTIZER_CPU
GPU_MEMORY = [
    "nvidia-smi",
    "--id=0",
    "--query-gpu=memory.used",
    "--format=csv,noheader,nounits",
    "--loop-ms=200",
]


@contextmanager
def confined(cores):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])  # children inherit it
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def measure_with_gpu(command, output, cores):
    """The cost, and how many MiB the GPU's memory rose by."""
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(GPU_MEMORY, stdout=log) as watcher:
            try:
                with confined(cores):
                    cost = harness.measure(command, output)
            finally:
                watcher.terminate()
        log.seek(0)
        readings = list(map(int, log.read().split()))
    return cost, max(readings) - min(readings)


def compare(source, profile, options):
    output, runs = options.work / "output-tryout", defaultdict(list)
    devices = ["cuda", "cpu"] if options.device == "auto" else [options.device]
    for _ in range(options.runs):
        for cores in options.cores:
            for device in devices:
                flags = ["--verify"] if options.verify else []
                command = harness.tryout_command(source, output, profile, device, *flags)
                cost, on_gpu = measure_with_gpu(command, output, cores)
                runs[cores, device].append(
                    (cost, on_gpu, Manifest.from_json((output / MANIFEST_NAME).read_text()))
                )
    shutil.rmtree(output)
    equal = len({tuple(manifest.files) for repeats in runs.values() for *_, manifest in repeats}) == 1
    for (cores, device), repeats in runs.items():
        costs, on_gpu, manifests = zip(*repeats, strict=True)
        phases = ", ".join(
            f"{phase} {statistics.median(m.phase_seconds[phase] for m in manifests):.1f}"
            for phase in manifests[0].phase_seconds
        )
        cells = [source.name, profile, cores, device, harness.median(costs), f"{max(on_gpu):,} MiB", phases]
        alone = len(runs) * options.runs == 1
        print("|", " | ".join(map(str, cells)), "|", "one run" if alone else equal, "|", flush=True)


def main():
    parser = harness.make_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["12b"], help="12b, 12b-widths, folders or hub ids")
    parser.add_argument("--profiles", nargs="+", default=PROFILES, choices=[*PROFILES, "w4a16-tuned"])
    parser.add_argument("--cores", nargs="+", type=int, default=[len(os.sched_getaffinity(0)), POD_CORES])
    parser.add_argument("--verify", action="store_true")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    print(
        f"{harness.describe_machine()}, torch {torch.__version__}; medians of {options.runs} interleaved runs"
    )
    print("| model | profile | cores | device | cost | GPU memory | seconds of each phase | equal bytes |")
    for model in options.models:
        for profile in options.profiles:
            compare(harness.find_model(model, options.work), profile, options)


if __name__ == "__main__":
    main()
