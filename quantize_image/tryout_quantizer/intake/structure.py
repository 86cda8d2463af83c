"""Which of a model's tensors are quantized, which are left as they are, and how config.json says so."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake import classes, oddities
from tryout_quantizer.intake.architectures import Architecture
from tryout_quantizer.intake.class_shapes import check_tensors, without_leftovers
from tryout_quantizer.intake.classes import ModelClass, find_class, numberless, renamed
from tryout_quantizer.intake.decoder import EMBEDDING, Decoder, read_decoder
from tryout_quantizer.intake.shapes import Weight, match_weights
from tryout_quantizer.tensors import FLOAT_NAMES, StoredTensor


@dataclass(frozen=True)
class Structure:
    """Its names are those of the output."""

    weights: list[Weight]
    embedding: str
    head: str | None  # the embedding, if they are tied
    layers: str  # what the layers' names start with
    ignore: tuple[str, ...]
    stored_copy: str | None  # the name under which a tied head may be stored as well
    decoder: Decoder | None = None
    notes: tuple[str, ...] = ()


def read_structure(
    config: dict[str, Any], architecture: Architecture, tensors: dict[str, StoredTensor], quantizing: bool
) -> Structure | None:
    """None for a class that can only be passed through unchecked."""
    known, cause = find_class(architecture.name), oddities.NOT_QUANTIZED.get(architecture.name)
    if quantizing and (cause or not known):
        raise Refused(
            f"{architecture.name} cannot be quantized, since {cause or 'its tensors are unknown'}. "
            "Choose profile none to serve it as it is."
        )
    if known is None:
        return None
    if architecture.family:
        return _of_a_decoder(read_decoder(config, architecture), tensors)
    tensors, notes = without_leftovers(known, config, tensors)
    tied = known.is_tied(config) and architecture.kind == "chat"
    if tied and known.embedding not in tensors and known.head in tensors:
        tensors[known.embedding] = tensors.pop(known.head)  # safetensors keeps either one of a tied pair
    check_tensors(known, config, tensors)
    roles = {name: _role(known, name, tensor) for name, tensor in tensors.items()}
    quantized = {name for name, role in roles.items() if role == classes.QUANTIZED}
    if quantizing and not quantized:
        raise Refused(f"{known.name} has no linear layer that can be quantized. Choose profile none.")
    if quantizing and classes.STACKED in roles.values():
        notes.append("Its experts stay unquantized, since transformers loads them only as one stack.")
    usual = Counter(tensors[name].dtype for name in quantized).most_common(1)
    weights = [
        Weight(
            name, tensors[name], name in quantized, name not in quantized and _is_exact(tensors[name], usual)
        )
        for name in sorted(tensors, key=lambda name: _place(known, name))
    ]
    return Structure(
        weights,
        known.embedding,
        known.embedding if tied else known.head,
        known.layers,
        _ignore(known, roles),
        known.head if tied else None,
        notes=tuple(notes),
    )


def _of_a_decoder(decoder: Decoder, tensors: dict[str, StoredTensor]) -> Structure:
    heads = ("lm_head", "score") if decoder.labels else ("lm_head",)
    # A pattern, because loaders call Mixtral's router both block_sparse_moe.gate and mlp.gate.
    routers = (r"re:.*\.gate$",) if decoder.experts else ()
    weights, copy = match_weights(decoder, tensors), "lm_head.weight" if decoder.tied else None
    return Structure(weights, EMBEDDING, decoder.head, "model.layers", heads + routers, copy, decoder)


def _role(known: ModelClass, name: str, tensor: StoredTensor) -> str:
    if known.in_a_tower(name):
        return classes.OTHER
    unknown = classes.MATRIX if len(tensor.shape) == 2 else classes.OTHER
    role = known.tensors.get(numberless(name), [unknown])[0]
    # A recurrent layer's input has a row for each head too, so its height is often one that no kernel takes.
    if role == classes.QUANTIZED and name.endswith(".in_proj.weight") and tensor.shape[0] % 16:
        return classes.MATRIX
    return role


def _is_exact(tensor: StoredTensor, usual: list[tuple[str, int]]) -> bool:
    """Tables of ids, single numbers, and what is float32 on purpose, such as decay rates."""
    on_purpose = len(tensor.shape) < 2 or not usual or usual[0][0] != "F32"
    return tensor.dtype not in FLOAT_NAMES or not tensor.shape or (tensor.dtype == "F32" and on_purpose)


def _place(known: ModelClass, name: str) -> tuple[Any, ...]:
    layer = known.layer_of(name)
    stage = 0 if name == known.embedding else 3 if name == known.head else 1 if layer is None else 2
    return stage, [part.zfill(9) if part.isdigit() else part for part in name.split(".")]


def _ignore(known: ModelClass, roles: dict[str, str]) -> tuple[str, ...]:
    """Patterns of the ends of names, since transformers and vLLM each put the modules elsewhere."""
    in_memory = {saved: own for own, saved in reversed(known.renames.items())}

    def modules(role: str) -> set[str]:
        saved = {numberless(name) for name in roles if roles[name] == role}
        return {name.removesuffix(".weight") for each in saved for name in (each, renamed(each, in_memory))}

    quantized, left = modules(classes.QUANTIZED), modules(classes.MATRIX)
    heads = ("lm_head", (known.head or "lm_head").removesuffix(".weight"))
    ends = {_shortest_end(module, quantized) for module in (*left, *heads)}
    ends |= {re.escape(tower.rpartition(".")[2]) for tower in known.towers}
    ends |= {*oddities.ALSO_IGNORED.get(known.name, ()), *["experts"] * (classes.STACKED in roles.values())}
    return ("lm_head", *(rf"re:(.*\.)?{end}(\..*)?$" for end in sorted(ends)))


def _shortest_end(module: str, quantized: set[str]) -> str:
    parts = module.split(".")
    ends = (".".join(parts[start:]) for start in reversed(range(len(parts))) if parts[start] != "#")
    end = next((end for end in ends if not any(f".{end}." in f".{other}." for other in quantized)), module)
    return r"\d+".join(map(re.escape, end.split("#")))
