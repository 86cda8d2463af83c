"""transformers' own class on the meta device, and the stored tensors that fill each of its parameters.

This is the one part of intake that loads torch, so only the pod uses it.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from transformers import conversion_mapping
from transformers import core_model_loading as loading

from tryout_quantizer.errors import Refused


@dataclass(frozen=True)
class Binding:
    """Stored tensors that are loaded together: one, or all the experts that a parameter stacks."""

    parameters: tuple[str, ...]
    skeleton: Any
    converter: Any  # None if the one tensor is loaded as it is
    stored: dict[str, str | None] = field(default_factory=dict)  # name -> the converter's pattern for it

    @property
    def renamed_only(self) -> bool:
        return self.converter is None

    def convert(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        first = self.parameters[0]
        if self.converter is None:
            return {first: tensors[name] for name in self.stored}
        converter = deepcopy(self.converter)
        for name, pattern in self.stored.items():
            converter.add_tensor(first, name, pattern, tensors[name])
        made = converter.convert(first, model=self.skeleton, config=self.skeleton.config)
        return {name: value[0] if isinstance(value, list) else value for name, value in made.items()}


def build_skeleton(config: dict[str, Any]) -> Any:
    name = config["architectures"][0]
    if (model_class := getattr(transformers, name, None)) is None:
        raise Refused(f"transformers {transformers.__version__} has no class {name}. Install a newer one.")
    try:
        settings = model_class.config_class.from_dict(deepcopy(config))
        with torch.device("meta"):
            return model_class(settings).eval()
    except Exception as error:  # its validators have error types of their own
        cause = " ".join(str(error).split())[:300]
        raise Refused(f"transformers cannot build {name} from config.json ({cause}). Correct it.") from error


def bind(skeleton: Any, names: Iterable[str]) -> list[Binding]:
    """As from_pretrained would. A name for which the class has no place is in no binding."""
    transforms = conversion_mapping.get_model_conversion_mapping(skeleton)
    renamings = [each for each in transforms if isinstance(each, loading.WeightRenaming)]
    converters = [each for each in transforms if isinstance(each, loading.WeightConverter)]
    by_pattern = {pattern: each for each in converters for pattern in each.source_patterns}
    places, prefix = skeleton.state_dict(), skeleton.base_model_prefix
    bindings: dict[str, Binding] = {}
    for name in sorted(names, key=loading.dot_natural_key):
        first, pattern = loading.rename_source_key(name, renamings, converters, prefix, places)
        if first not in places and name in places:
            first, pattern = name, None
        if first not in places:
            continue
        if first not in bindings:
            converter = by_pattern[pattern] if pattern else None
            targets = converter.target_patterns if converter else [first]
            parameters = tuple(first.replace(targets[0], target) for target in targets)
            bindings[first] = Binding(parameters, skeleton, converter)
        bindings[first].stored[name] = pattern
    return list(bindings.values())
