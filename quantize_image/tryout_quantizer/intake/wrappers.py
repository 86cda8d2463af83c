"""What torch.compile, FSDP, DeepSpeed and other wrappers leave in a saved model's names and tensors."""

import re
from collections.abc import Iterable
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.tensors import FLOAT_NAMES, StoredTensor

# torch.compile, FSDP, activation checkpointing, Lightning and Fabric: each can wrap a module at any depth.
_INNER = re.compile(
    r"(?<![^.])_(orig_mod|(fsdp_wrapped|checkpoint_wrapped|fpw|forward|original|orig)_module)\."
)
# DDP and DeepSpeed, Opacus, TRL's value-head model, and peft.
_OUTER = re.compile(r"\A(?:(?:module|_module|pretrained_model|base_model\.model)\.)+")
_BEFORE_PEFT = re.compile(r"\A(?:\w+\.){1,4}?(?=base_model\.model\.)")
_WRAPPER_CLASS = re.compile(
    r"OptimizedModule|(Distributed|FullySharded)?DataParallel|DeepSpeedEngine|CheckpointWrapper"
    r"|PeftModel\w*|\w+WithValueHead|PolicyAndValueWrapper"
)
_MATRIX = re.compile(r"(_proj|embed_tokens|lm_head)\.weight$|\.lora_(embedding_)?[AB]\b(?!.*\.bias$)")
_GATHER = (
    "Under DeepSpeed, set stage3_gather_16bit_weights_on_model_save and save with trainer.save_model, or "
    "gather a checkpoint with its zero_to_fp32.py. Under FSDP, save with the state dict type FULL_STATE_DICT."
)


def unwrapped_tensors(stored: Iterable[StoredTensor], embedding: str | None) -> dict[str, StoredTensor]:
    """By the names that they have in the bare model. `embedding` is one of those, and None for an adapter."""
    # Transformer Engine saves its own state beside each module's weights.
    tensors = [tensor for tensor in stored if not tensor.name.endswith("._extra_state")]
    _check_gathered(tensors)
    names = [_OUTER.sub("", _BEFORE_PEFT.sub("", _INNER.sub("", tensor.name))) for tensor in tensors]
    if embedding:
        _check_merged(names)
        names = [name.replace(".base_layer.", ".") for name in _without_owner(names, embedding)]
    found: dict[str, StoredTensor] = {}
    for name, tensor in zip(names, tensors, strict=True):
        if (other := found.setdefault(name, tensor)) is not tensor:
            raise Refused(
                f"{name} is stored twice, as {other.name} and as {tensor.name}. "
                "Save one model, without its wrapper, into an empty folder."
            )
    return found


def _without_owner(names: list[str], embedding: str) -> list[str]:
    """A LightningModule or a script's own class holds the model under a name of its choosing."""
    bodies = ("model.", "module.", embedding.partition(".")[0] + ".")
    for _ in range(4):
        owners = {name.partition(".")[0] for name in names}
        inner = [name.partition(".")[2] for name in names]
        if embedding in names or len(owners) != 1 or not any(name.startswith(bodies) for name in inner):
            break
        names = [_OUTER.sub("", name) for name in inner]
    return names


def _check_gathered(tensors: list[StoredTensor]) -> None:
    if empty := [t.name for t in tensors if t.shape == (0,) and not t.name.endswith(("g_idx", "indices"))]:
        raise Refused(
            f"{empty[0]} is empty ({len(empty)} in all): ZeRO-3 or FSDP saved it without gathering it from "
            f"the GPUs, so its values are not in this file. {_GATHER}"
        )
    for tensor in tensors:
        if "flat_param" in tensor.name or (len(tensor.shape) == 1 and _MATRIX.search(tensor.name)):
            raise Refused(
                f"{tensor.name} is flat: it is one GPU's part, which FSDP or ZeRO-3 saved without gathering "
                f"the others. {_GATHER}"
            )


def _check_merged(names: list[str]) -> None:
    if factor := next((name for name in names if re.search(r"\.lora_(embedding_)?[AB]\.", name)), None):
        raise Refused(
            f"The checkpoint holds LoRA layers that are not merged, such as {factor}. Call peft's "
            "merge_and_unload before save_pretrained, or save the PeftModel and submit that adapter."
        )


def unwrapped_config(config: dict[str, Any]) -> dict[str, Any]:
    """FSDP2 makes a subclass whose name has a prefix. Other wrappers leave no trace of the model's class."""
    names = config.get("architectures")
    if not (names and isinstance(names, list) and isinstance(name := names[0], str)):
        return config
    if _WRAPPER_CLASS.fullmatch(bare := re.sub(r"\A(FSDP)+", "", name)):
        raise Refused(
            f"config.json gives architectures as {name[:80]}, which is a wrapper from training. "
            "Put the model's own class there, as the config.json of the model that it was trained from does."
        )
    return config if bare == name else config | {"architectures": [bare]}


def without_stale_quantization(
    config: dict[str, Any], tensors: dict[str, StoredTensor]
) -> tuple[dict[str, Any], list[str]]:
    """A QLoRA adapter is merged into 16-bit weights, and often saved with the config of its 4-bit base."""
    stated = config.get("quantization_config")
    if not (isinstance(stated, dict) and stated.get("quant_method") == "bitsandbytes") or any(
        tensor.dtype not in FLOAT_NAMES or name.endswith(".absmax") for name, tensor in tensors.items()
    ):
        return config, []
    return {key: value for key, value in config.items() if key != "quantization_config"}, [
        "config.json says that the weights are quantized with bitsandbytes, but they are not. "
        "Its quantization_config is left out."
    ]
