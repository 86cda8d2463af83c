"""Whether vLLM can serve an adapter beside its base, and the files that make it do so as peft would."""

from collections import Counter
from dataclasses import dataclass

from tryout_quantizer.intake.adapter import Adapter
from tryout_quantizer.intake.checkpoint import Checkpoint
from tryout_quantizer.intake.decoder import EMBEDDING
from tryout_quantizer.intake.documents import dump_object
from tryout_quantizer.intake.model import Model
from tryout_quantizer.intake.oddities import SHARES_A_BASE
from tryout_quantizer.intake.own_tokenizer import tokenizer_differences
from tryout_quantizer.intake.tokenizer_files import has_tokenizer
from tryout_quantizer.limits import LORA_RANKS
from tryout_quantizer.tensors import StoredTensor


@dataclass(frozen=True)
class Unmerged:
    rank: int
    obstacles: tuple[str, ...]
    notes: tuple[str, ...]
    config: bytes
    factors: dict[str, StoredTensor]  # by the names that vLLM reads


def read_unmerged(model: Model, adapter: Adapter, base: Checkpoint, max_rank: int) -> Unmerged:
    modules = {name.removesuffix(".weight"): update for name, update in model.updates.items()}
    strengths = {module: (update.down.shape[0], update.scaling) for module, update in modules.items()}
    rank, max_rank = max(rank for rank, _ in strengths.values()), min(max_rank, LORA_RANKS[-1])
    obstacles = [
        *([f"its rank is {rank}, above the limit of {max_rank}"] if rank > max_rank else []),
        *_obstacles_in_weights(model, adapter, base),
        *tokenizer_differences(model.tokenizer_files, base.tokenizer_files, base.config),
    ]
    factors = {
        f"base_model.model.{module}.lora_{part}.weight": tensor
        for module, update in modules.items()
        for part, tensor in (("A", update.down), ("B", update.up))
    }
    return Unmerged(
        rank, tuple(obstacles), () if obstacles else _notes(adapter), _config(strengths, base), factors
    )


def _obstacles_in_weights(model: Model, adapter: Adapter, base: Checkpoint) -> list[str]:
    obstacles = []
    if adapter.settings.flag("use_dora"):
        obstacles.append("it uses DoRA")
    if model.architecture.kind == "reward":
        obstacles.append("it is a reward model, and only chat models share a base")
    if any("experts." in weight.name for weight in model.weights):
        obstacles.append("its base is a mixture of experts")
    elif not (model.architecture.family or model.architecture.name in SHARES_A_BASE):
        obstacles.append(f"its base is a {model.architecture.name}, on which vLLM's adapters are not tested")
    whole = [weight.name for weight in model.weights if weight.source.file is adapter.shard.file]
    if saved := [name for name in whole if name != "score.weight"]:
        obstacles.append(f"it has saved modules or biases, which replace the base's ({_some(saved)})")
    # vLLM loads these with a warning in its log, and answers without them.
    if outer := sorted({EMBEDDING, "lm_head.weight"} & model.updates.keys()):
        obstacles.append(f"it adapts the embedding or the output layer ({_some(outer)})")
    if stray := sorted(model.updates.keys() - {weight.name for weight in model.weights}):
        obstacles.append(f"it adapts modules that are not served ({_some(stray)})")
    if (rows := model.config.get("vocab_size")) != (known := base.config.get("vocab_size")):
        obstacles.append(f"it has new tokens: rows for {rows}, where its base has {known}")
    return obstacles


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")


def _notes(adapter: Adapter) -> tuple[str, ...]:
    notes = []
    if adapter.settings.flag("use_rslora"):
        notes.append("Its rsLoRA strength is stated as a plain lora_alpha.")
    if adapter.settings.values.get("rank_pattern") or adapter.settings.values.get("alpha_pattern"):
        notes.append("Its rank and alpha patterns are stated module by module.")
    if has_tokenizer(adapter.tokenizer_files):
        notes.append("Its base's tokenizer is used, which has the same tokens as its own.")
    return tuple(notes)


def _config(strengths: dict[str, tuple[int, float]], base: Checkpoint) -> bytes:
    """Written afresh, so that no option is left for a loader to read differently, or to pass over."""
    rank, scaling = Counter(sorted(strengths.values())).most_common(1)[0][0]
    others = {module: strength for module, strength in strengths.items() if strength != (rank, scaling)}
    return dump_object(
        {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base.listing.label,
            "revision": base.listing.commit,
            "target_modules": sorted(strengths),
            "r": rank,
            "lora_alpha": rank * scaling,
            "rank_pattern": {module: own_rank for module, (own_rank, _) in others.items()},
            "alpha_pattern": {module: own_rank * own for module, (own_rank, own) in others.items()},
        }
    )
