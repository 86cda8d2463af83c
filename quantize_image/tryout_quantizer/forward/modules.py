"""A model's own transformers modules, with weights that are read as each operation reaches them."""

from collections import defaultdict
from functools import partial
from itertools import groupby, zip_longest
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import Concatenate, MergeModulelist

from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.forward.lazy import Lazy, Logits
from tryout_quantizer.forward.weights import Weights
from tryout_quantizer.intake.model import Model
from tryout_quantizer.intake.skeleton import Binding, bind, build_skeleton


class Network:
    """It runs once."""

    def __init__(self, model: Model) -> None:
        self.shapes = {weight.name: weight.source.shape for weight in model.weights}
        self.module = _build(model.config)
        self.parameters: dict[str, Tensor] = self.module.state_dict(keep_vars=True)  # and stored buffers
        found = {name: binding for binding in bind(self.module, self.shapes) for name in binding.parameters}
        tied = {id(tensor): found[name] for name, tensor in self.parameters.items() if name in found}
        self.bindings = {
            name: binding
            for name, tensor in self.parameters.items()
            if (binding := found.get(name) or tied.get(id(tensor)))
        }

    @property
    def order(self) -> list[str]:
        """A guess at the order of use: that of the modules, and in a mixture expert by expert."""
        names: list[str] = []
        for _, own in groupby(self.bindings.items(), key=lambda item: item[0].rpartition(".")[0]):
            groups = [expert_matrices(binding) or [tuple(binding.stored)] for _, binding in own]
            names += [name for turn in zip_longest(*groups, fillvalue=()) for group in turn for name in group]
        return list(dict.fromkeys(names))

    def run(self, weights: Weights, tokens: Tensor, mask: Tensor) -> Tensor:
        """The logits. Those of a language model are not worked out yet."""
        head = self.module.get_output_embeddings()
        for name, tensor in self.parameters.items():
            owner, attribute = self._owner(name)
            held = owner._parameters if attribute in owner._parameters else owner._buffers
            held[attribute] = self._stand_in(weights, name, tensor, owner is head)
        for name, buffer in list(self.module.named_non_persistent_buffers(remove_duplicate=False)):
            setattr(*self._owner(name), buffer.to(weights.device))
        try:
            outputs = self.module(input_ids=tokens, attention_mask=mask, use_cache=False, return_dict=True)
        except (Refused, TransferFailed, OSError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # a model's code may raise anything
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise Refused(
                f"transformers cannot run {type(self.module).__name__} on text ({cause}). "
                "Correct config.json, or choose profile none."
            ) from error
        return outputs.logits  # type: ignore[no-any-return]

    def _owner(self, name: str) -> tuple[Any, str]:
        path, _, attribute = name.rpartition(".")
        return self.module.get_submodule(path), attribute

    def _stand_in(self, weights: Weights, parameter: str, like: Tensor, is_head: bool) -> Lazy:
        binding = self.bindings.get(parameter)

        def load() -> Tensor:
            if binding is None:
                raise Refused(f"The checkpoint lacks {parameter}. Save the whole model again.")
            made = binding.convert(
                {name: weights.exact(name).view(self.shapes[name]) for name in binding.stored}
            )
            return made.get(parameter, made[binding.parameters[0]]).contiguous()  # tied, it has another name

        lazy = Lazy.like(like.shape, like.dtype, weights.device, load)
        if binding and (experts := expert_matrices(binding)):
            lazy.pick = lambda number: _matrix(weights, experts[number], like.shape[1:])
        elif binding and binding.renamed_only:
            name = next(iter(binding.stored))
            if like.ndim == 3:
                lazy.pick = partial(weights.part, name)
            elif like.ndim == 2 and like.is_floating_point() and name.endswith(".weight"):
                lazy = _matrix(weights, (name,), like.shape)
                lazy.look_up = partial(weights.look_up, name)
                if is_head:
                    lazy.linear = partial(Logits.of, weights, name, len(like))
        return lazy


def expert_matrices(binding: Binding) -> list[tuple[str, ...]]:
    """If it stacks experts: the stored matrices of each, whose rows lie one below the other."""
    operations = binding.converter.operations if binding.converter else []
    steps = [(type(operation), getattr(operation, "dim", None)) for operation in operations]
    if steps not in ([(MergeModulelist, 0)], [(MergeModulelist, 0), (Concatenate, 1)]):
        return []
    names = defaultdict(list)
    for name, pattern in binding.stored.items():
        names[pattern].append(name)
    return list(zip(*(names[one] for one in binding.converter.source_patterns if one in names), strict=True))


def _build(config: dict[str, Any]) -> Any:
    # Only the plain attention caps its scores as Gemma 2 asks, and only the plain mixture takes turns.
    network = build_skeleton(config | {"attn_implementation": "eager"}).float()
    network.config._attn_implementation = network.config._experts_implementation = "eager"
    for settings in (network.config, network.config.get_text_config()):
        if getattr(settings, "pad_token_id", None) is None and not network.can_generate():
            settings.pad_token_id = 0  # a classifier takes no batch without one
    # As from_pretrained does: what no checkpoint holds, such as rotary frequencies, is worked out afresh.
    for name, buffer in list(network.named_non_persistent_buffers(remove_duplicate=False)):
        owner, _, attribute = name.rpartition(".")
        setattr(network.get_submodule(owner), attribute, torch.empty_like(buffer, device="cpu"))
    network.initialize_weights()
    return network


def _matrix(weights: Weights, names: tuple[str, ...], shape: torch.Size) -> Lazy:
    """The rows of these stored matrices, one below the other."""

    def linear(inputs: Tensor, bias: Tensor | None) -> Tensor:
        parts = [weights.linear(name.removesuffix(".weight"), inputs) for name in names]
        outputs = torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
        return outputs if bias is None else outputs.add_(bias)

    lazy = Lazy.like(
        shape, torch.float32, weights.device, lambda: torch.cat([weights.whole(n) for n in names])
    )
    lazy.linear = linear
    return lazy
