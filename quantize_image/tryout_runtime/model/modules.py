"""Quantized weights and adapters in transformers' own modules."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tryout_quantizer.intake.skeleton import Binding, bind
from tryout_runtime.errors import LoadError
from tryout_runtime.model.adapter import Adapter
from tryout_runtime.model.adapter_slots import AdapterSlots
from tryout_runtime.model.checkpoint import Checkpoint
from tryout_runtime.model.linear import Linear
from tryout_runtime.model.quantization import Scheme, round_activations


class Expanded:
    """A quantized checkpoint as the floats that it stands for, which transformers loads like any other."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.folder = folder
        checkpoint = Checkpoint(folder, config["quantization_config"], round_to_half=False)
        self.schemes = checkpoint.schemes
        self.quantized: dict[str, Scheme] = {}
        self.tensors: dict[str, Tensor] = {}
        scales = [name for name in checkpoint.unread if name.endswith(".weight_scale")]
        for layer in (name.removesuffix(".weight_scale") for name in scales):
            if (scheme := self.schemes.of(layer)) is None:
                raise LoadError(f"{layer} is quantized, though quantization_config leaves it out")
            weight = torch.empty(_matrix_shape(checkpoint, layer, scheme))
            checkpoint.dequantize(layer, scheme, weight)
            self.tensors[f"{layer}.weight"], self.quantized[f"{layer}.weight"] = weight, scheme
        self.tensors |= {name: shard.get_tensor(name) for name, shard in checkpoint.unread.items()}
        self.names = list(self.tensors)

    def arguments(self, model_class: Any) -> dict[str, Any]:
        """For `from_pretrained`."""
        config = model_class.config_class.from_pretrained(self.folder, local_files_only=True)
        del config.quantization_config
        rounds = any(scheme.activations for scheme in self.quantized.values())
        return {
            "pretrained_model_name_or_path": None,
            "config": config,
            "state_dict": self.tensors,
            **({"experts_implementation": "eager"} if rounds else {}),  # the one that calls `linear`
        }

    def apply_schemes(self, network: Any) -> None:
        """Rounds the inputs where the serving kernels would."""
        for path, module, binding in _owners(network, self.names):
            stored = next(iter(binding.stored))
            scheme, layer = self.quantized.get(stored), stored.removesuffix(".weight")
            if scheme and scheme.activations:
                module.forward = partial(_with_rounded_inputs, module, scheme)
            due = isinstance(module, nn.Linear) and self.schemes.of(path) and self.schemes.of(layer)
            if due and layer != stored and not scheme:
                raise LoadError(f"{layer} is neither quantized nor listed in quantization_config's ignore")


def _matrix_shape(checkpoint: Checkpoint, layer: str, scheme: Scheme) -> tuple[int, int]:
    packed = scheme.storage in (torch.int32, torch.uint8)
    if (name := f"{layer}.weight_packed" if packed else f"{layer}.weight") not in checkpoint.unread:
        raise LoadError(f"tensor {name} is missing from the checkpoint")
    shape = checkpoint.unread[name].get_slice(name).get_shape()
    if len(shape) != 2:
        raise LoadError(f"tensor {name} has shape {shape}, expected a matrix")
    return shape[0], shape[1] * scheme.storage.itemsize * 8 // scheme.bits


def _owners(network: Any, names: list[str]) -> Iterator[tuple[str, Any, Binding]]:
    for binding in bind(network, names):
        for path in (parameter.rpartition(".")[0] for parameter in binding.parameters):
            yield path, network.get_submodule(path), binding


def _with_rounded_inputs(module: Any, scheme: Scheme, *args: Any, **kwargs: Any) -> Any:
    with _RoundedInputs(scheme):
        return type(module).forward(module, *args, **kwargs)


class _RoundedInputs(TorchFunctionMode):
    """It reaches the products inside a module of stacked experts, which no hook does."""

    def __init__(self, scheme: Scheme) -> None:
        super().__init__()
        self.scheme = scheme

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (nn.functional.linear, Tensor.matmul):
            scheme = self.scheme
            args = round_activations(args[0], str(scheme.activations), scheme.activation_group), *args[1:]
        return function(*args, **kwargs or {})


def make_adaptable(
    network: Any, folder: Path, slots: AdapterSlots, current: Callable[[], Adapter | None]
) -> None:
    """Each linear layer but the head answers to its stored name and its module's: peft writes either."""
    stored = Checkpoint(folder, None, round_to_half=False).unread
    names = [name.removesuffix("_packed") for name in stored if name.endswith((".weight", ".weight_packed"))]
    if any(".experts." in name for name in stored):
        return
    head = network.get_output_embeddings()
    for path, module, binding in _owners(network, names):
        if isinstance(module, nn.Linear) and binding.renamed_only and module is not head:
            linear: Linear = module.forward
            for name in {path, next(iter(binding.stored)).removesuffix(".weight")}:
                linear = slots.around(linear, {name: module.out_features}, module.in_features)
            module.forward = partial(_adapted, linear, slots, current)  # type: ignore[method-assign]


def _adapted(
    linear: Linear, slots: AdapterSlots, current: Callable[[], Adapter | None], inputs: Tensor
) -> Tensor:
    tokens = inputs.reshape(-1, inputs.shape[-1])
    slots.select([current()] * len(tokens))
    return linear(tokens).view(*inputs.shape[:-1], -1)
