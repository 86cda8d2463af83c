"""Time, peak memory and bits of the data-free profiles against the floor and llm-compressor."""

import shutil
import sys
from pathlib import Path

import torch
from safetensors import safe_open

from tests.benchmarks import quantizer_harness as harness
from tryout_quantizer.plan import plan_quantization

MODELS = ["7b-widths", "HuggingFaceTB/SmolLM2-360M-Instruct"]
PROFILES = ["w8a16", "fp8", "w8a8", "w4a16", "fp8-block", "nvfp4a16"]
FLOOR = Path(__file__).with_name("quantizer_floor.py")


def open_tensors(folder):
    files = [safe_open(path, "pt") for path in folder.glob("*.safetensors")]
    return {name: file for file in files for name in file.keys()}  # noqa: SIM118


def compare_bits(ours, theirs):
    mine, other = open_tensors(ours), open_tensors(theirs)

    def same(name):
        a, b = mine[name].get_tensor(name), other[name].get_tensor(name)
        return a.dtype == b.dtype and torch.equal(a.view(torch.uint8), b.view(torch.uint8))

    equal = sum(name in other and same(name) for name in mine)
    return f"{equal} of {len(mine.keys() | other.keys())}"


def race(source, profile, peer, options):
    plan = plan_quantization(str(source), profile)
    outputs = {name: options.work / f"output-{name}" for name in ("tryout", "floor", "oneshot", "model_free")}
    commands = {"tryout": harness.tryout_command(source, outputs["tryout"], profile, options.device)}
    commands["floor"] = [sys.executable, FLOOR, source, outputs["floor"], plan.output_bytes]
    for entry in ("oneshot", "model_free") if peer else ():
        commands[entry] = [*peer, entry, source, outputs[entry], profile, plan.group_size]
    ours, floor, *theirs = harness.interleaved(commands, outputs, options.runs).values()
    cells = [
        source.name,
        profile,
        ours,
        f"{floor.seconds:.2f} s",
        f"{ours.seconds / floor.seconds:.2f}",
        *theirs,
    ]
    if peer:
        cells.append(f"{ours.seconds / min(cost.seconds for cost in theirs):.2f}")
        cells.append(f"{ours.mebibytes / min(cost.mebibytes for cost in theirs):.3f}")
        cells += [compare_bits(outputs["tryout"], outputs[entry]) for entry in ("oneshot", "model_free")]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    for folder in outputs.values():
        shutil.rmtree(folder, ignore_errors=True)


def main():
    parser = harness.make_parser(__doc__)
    harness.add_peer_options(parser)
    parser.add_argument("--models", nargs="+", default=MODELS, help="7b-widths, 12b, folders or hub ids")
    parser.add_argument("--profiles", nargs="+", default=PROFILES, choices=PROFILES)
    options = parser.parse_args()
    harness.prepare_checkout()
    peer = None if options.no_peer else harness.peer_command(options)
    print(f"{harness.describe_machine()}; medians of {options.runs} interleaved runs")
    against = " oneshot | model_free_ptq | time ratio | memory ratio | equal to oneshot | to model_free_ptq |"
    print(f"| model | profile | Tryout | floor | against it |{against if peer else ''}")
    for model in options.models:
        for profile in options.profiles:
            race(harness.find_model(model, options.work), profile, peer, options)


if __name__ == "__main__":
    main()
