"""transformers' own class on the meta device, and the stored tensors that fill each of its parameters.

This is the one part of intake that loads torch, so only the pod uses it.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from transformers import conversion_mapping
from transformers import core_model_loading as loading

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.model import Model
from tryout_quantizer.intake.shapes import Expected, lacking, misplaced, require_fit
from tryout_quantizer.tensors import StoredTensor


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
            return {first: tensors[[*self.stored][-1]]}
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
        config_class = model_class.config_class
        settings = config_class.from_dict(config_class._decode_special_floats(deepcopy(config)))
        settings._attn_implementation = "eager"  # config.json may name a kernel from the hub
        settings._experts_implementation = "eager"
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


def confirm(model: Model, quantizing: bool) -> None:
    """The last word on what intake planned without the class: every tensor, shape and `ignore`."""
    skeleton, weights = build_skeleton(model.config), {weight.name: weight for weight in model.weights}
    places, bindings = skeleton.state_dict(), bind(skeleton, weights)
    bound = {name for binding in bindings for name in binding.stored}
    spare, optional = skeleton._keys_to_ignore_on_load_unexpected, skeleton._keys_to_ignore_on_load_missing
    buffers = tuple(f".{name.rpartition('.')[2]}" for name, _ in skeleton.named_buffers())
    if extra := [n for n in weights if not (n in bound or _matches(spare, n) or n.endswith(buffers))]:
        raise misplaced(extra)
    filled = {parameter for binding in bindings for parameter in binding.parameters}
    for pair in skeleton.all_tied_weights_keys.items():
        filled.update(pair if filled.intersection(pair) else ())
    if missing := [name for name in places if name not in filled and not _matches(optional, name)]:
        raise lacking(missing[0])
    for binding in bindings:
        _check_shapes(binding, {name: weights[name].source for name in binding.stored}, places)
    if quantizing and model.structure:
        quantized = {
            binding.parameters[0].rpartition(".")[0]
            for binding in bindings
            if any(weights[name].quantizable for name in binding.stored)
        }
        _check_ignored(skeleton, quantized, model.structure.ignore)


def _matches(patterns: Iterable[str] | None, name: str) -> bool:
    return any(re.search(pattern, name) for pattern in patterns or ())


def _check_shapes(binding: Binding, stored: dict[str, StoredTensor], places: dict[str, torch.Tensor]) -> None:
    if binding.renamed_only:
        for name, tensor in stored.items():
            require_fit(Expected(name, tuple(places[binding.parameters[0]].shape)), tensor, in_floats=False)
        return
    made: dict[str, torch.Tensor] = {}
    with suppress(RuntimeError, ValueError, IndexError):  # such as experts of unequal shapes
        made = binding.convert(
            {name: torch.empty(each.shape, device="meta") for name, each in stored.items()}
        )
    for name in binding.parameters:
        if name in places and (name not in made or made[name].shape != places[name].shape):
            raise Refused(
                f"{min(stored)} ({len(stored)} in all) does not make up {name}, "
                f"for which config.json calls for the shape {list(places[name].shape)}. "
                "Use the config that the model was saved with."
            )


def _check_ignored(skeleton: Any, quantized: set[str], ignore: tuple[str, ...]) -> None:
    """A loader takes each linear layer that `ignore` does not name for a quantized one."""
    patterns = [
        each.removeprefix("re:") if each.startswith("re:") else f"{re.escape(each)}$" for each in ignore
    ]
    for name, module in skeleton.named_modules():
        ignored = any(re.match(pattern, name) for pattern in patterns)
        if isinstance(module, torch.nn.Linear) and ignored == (name in quantized):
            raise Refused(
                f"{name} is a linear layer that intake does not expect in {type(skeleton).__name__}, "
                "so loaders would misread the quantized model. Choose profile none."
            )
