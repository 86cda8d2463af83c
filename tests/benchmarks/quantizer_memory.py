"""Whether memory grows with the number of layers, and what --verify adds. Needs 30 GB of disk."""

import json
import shutil

from tests.benchmarks import quantizer_harness as harness
from tests.tiny_classes import make_any

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]


def as_granite(source, work):
    """A Llama under the name of a class that computes the same, and is run through its own modules."""
    folder = work / f"{source.name}-as-granite"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for path in source.iterdir():
        if path.is_file() and path.name != "config.json":
            (folder / path.name).hardlink_to(path.resolve())
    config = json.loads((source / "config.json").read_text())
    config["attention_multiplier"] = (config["hidden_size"] // config["num_attention_heads"]) ** -0.5
    config |= {"architectures": ["GraniteForCausalLM"], "model_type": "granite"}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def mixture(work, layers, experts, vocabulary):
    folder = work / f"olmoe-{layers}-layers-{experts}-experts-{vocabulary}-tokens"
    sizes = {"num_hidden_layers": layers, "num_experts": experts, "vocab_size": vocabulary}
    if not (folder / "tokenizer.json").exists():
        make_any(folder, "OlmoeForCausalLM", hidden_size=512, intermediate_size=128, **sizes)
    return folder


def main():
    parser = harness.make_parser(__doc__)
    parser.add_argument("--models", nargs="*", default=MODELS, help="folders or hub ids")
    parser.add_argument(
        "--layers", nargs="*", type=int, default=[4, 40], help="of checkpoints with 7B widths"
    )
    parser.add_argument("--profile", default="w8a16")
    parser.add_argument("--modules", action="store_true", help="verify through transformers' modules")
    parser.add_argument("--mixtures", action="store_true", help="add a small and a large mixture of experts")
    options = parser.parse_args()
    sources = [harness.find_model(model, options.work) for model in options.models]
    sources += [harness.wide_checkpoint(options.work, layers) for layers in options.layers]
    if options.modules:
        sources = [as_granite(source, options.work) for source in sources]
    if options.mixtures:
        sources += [mixture(options.work, 2, 8, 32768), mixture(options.work, 16, 64, 262144)]
    output = options.work / "output-tryout"
    print(f"{harness.describe_machine()}; {options.profile}; medians of {options.runs} interleaved runs")
    print("| model | without --verify | with --verify |")
    for source in sources:
        command = harness.tryout_command(source, output, options.profile, options.device)
        commands = {"plain": command, "verified": [*command, "--verify"]}
        plain, verified = harness.interleaved(
            commands, dict.fromkeys(commands, output), options.runs
        ).values()
        print(f"| {source.name} | {plain} | {verified} |", flush=True)
    shutil.rmtree(output, ignore_errors=True)


if __name__ == "__main__":
    main()
