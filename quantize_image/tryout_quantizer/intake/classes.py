"""What transformers' classes hold, as `python -m tests.describe_classes` read it on the meta device.

Names are those that save_pretrained writes, with # for the number of a layer or an expert.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tryout_quantizer.intake.documents import Settings

PATH = Path(__file__).with_name("classes.jsonl")

# A tensor's role. A MATRIX is left as it is, and so are experts that only load STACKED in one tensor.
QUANTIZED, MATRIX, STACKED, OTHER = "QMSO"
_NUMBER = re.compile(r"(?<=\.)\d{1,9}(?=\.|$)")


@dataclass(frozen=True)
class ModelClass:
    name: str
    model_type: str
    base_prefix: str  # which a checkpoint may leave out of its names
    embedding: str
    head: str | None
    tied: bool  # unless the config says otherwise
    layers: str
    closed: bool  # no option of its config can add a tensor that `tensors` lacks
    sizes: dict[str, tuple[str, Any]]  # the usual key -> this config's key and its default
    layer_types: list[str]  # repeated, unless the config lists them
    towers: list[str]
    leftovers: list[str]  # patterns of the names that transformers passes over
    renames: dict[str, str]
    tower_renames: dict[str, str]
    fused: dict[str, list[str]]
    # role; how many parts of its name make the module that always has it; its sides as products of sizes
    tensors: dict[str, tuple[str, int | None, list[str | None] | None]]

    def saved_name(self, name: str) -> str:
        """For a tensor that is stored under any name that transformers reads."""
        if numberless(name) in self.tensors:
            return name
        if self.in_a_tower(name):
            return renamed(name, self.tower_renames)
        modern = name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
            "LayerNorm.beta", "LayerNorm.bias"
        )
        spellings = (renamed(each, self.renames) for each in (modern, f"{self.base_prefix}.{modern}"))
        return next((each for each in spellings if numberless(each) in self.tensors), name)

    def in_a_tower(self, name: str) -> bool:
        return f"{numberless(name)}.".startswith(tuple(f"{tower}." for tower in self.towers))

    def layer_of(self, name: str) -> int | None:
        number = _NUMBER.match(name, len(self.layers) + 1) if name.startswith(self.layers) else None
        return int(number[0]) if number else None

    def depth(self, config: dict[str, Any]) -> int:
        """0 if the class does not store as many layers as its config counts."""
        return self.size(config, "num_hidden_layers") if "num_hidden_layers" in self.sizes else 0

    def size(self, config: dict[str, Any], key: str) -> int:
        """0 if the class has no such size."""
        text = text_part(config)
        own, default = self.sizes.get(key, (key, None))
        value = text.get(own, text.get(key, default))
        return value if type(value) is int and value > 0 else 0

    def is_tied(self, config: dict[str, Any]) -> bool:
        stated = (part.get("tie_word_embeddings") for part in (config, text_part(config)))
        return next((flag for flag in stated if flag is not None), self.tied) in (True,)


@cache
def _lines() -> dict[str, str]:
    return {line.split('"', 4)[3]: line for line in PATH.read_text().splitlines()}


def class_names() -> list[str]:
    return list(_lines())


@cache
def _parsed(line: str) -> ModelClass:
    return ModelClass(**json.loads(line))


def find_class(name: str) -> ModelClass | None:
    return _parsed(line) if (line := _lines().get(name)) else None


def class_of(config: dict[str, Any]) -> ModelClass | None:
    names = config.get("architectures")
    return find_class(names[0]) if isinstance(names, list) and names and isinstance(names[0], str) else None


def embedding_names(config: dict[str, Any]) -> tuple[str, str, bool]:
    """The saved names of the embedding and of the head that writes tokens, and whether the two are tied."""
    if known := class_of(config):
        writes = known.head and not known.head.endswith("score.weight")
        return known.embedding, str(known.head) if writes else "lm_head.weight", known.is_tied(config)
    return "model.embed_tokens.weight", "lm_head.weight", config.get("tie_word_embeddings") is True


def text_part(config: dict[str, Any]) -> dict[str, Any]:
    return Settings("config.json", config).section("text_config").values or config


def numberless(name: str) -> str:
    return _NUMBER.sub("#", name)


def numbered(pattern: str, like: str) -> str:
    """`pattern` with the numbers of the name `like`, for as long as they last."""
    numbers = iter(_NUMBER.findall(like))
    return re.sub("#", lambda _: next(numbers, "#"), pattern)


def renamed(name: str, renames: dict[str, str]) -> str:
    """By the rule with the longest start."""
    parts = numberless(name).split(".")
    for depth in range(len(parts), 0, -1):
        if (new := renames.get(".".join(parts[:depth]))) and new.count("#") == parts[:depth].count("#"):
            return numbered(".".join([new, *parts[depth:]]), name)
    return name
