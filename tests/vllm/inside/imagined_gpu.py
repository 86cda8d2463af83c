"""Runs vLLM's model classes, kernel choice, sharding and loader as one rank on a GPU that is not there.

No kernel runs. The patched names are private, which is one reason why vLLM's version is pinned.
"""

import os
import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import MagicMock, patch

import torch
from no_engine import leave_the_engine_out
from vllm import _custom_ops, config
from vllm.distributed import parallel_state
from vllm.model_executor.custom_op import CustomOp
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms import PlatformEnum, current_platform
from vllm.platforms.interface import DeviceCapability
from vllm.utils.torch_utils import set_default_torch_dtype

PLATFORM = type(current_platform)


class _Operators:
    """Layers look compiled operators up when they are made. Those that report on a GPU stay missing."""

    def __getattr__(self, name):
        if "support" in name:
            raise AttributeError(name)
        return MagicMock()


def build(folder, capability=90, ranks=1, rank=0, env=None, load=True, device="cpu", text_only=False):
    """Give the kernels that were picked and, with `load`, the tensors that were left unread."""
    with built(folder, capability, ranks, rank, env, device, text_only=text_only) as (model, settings):
        return {
            "runner": settings.model_config.runner_type,
            "kernels": sorted({kernel for module in model.modules() for kernel in _kernels(module)}),
            "unused": _load(model, settings) if load else None,
        }


@contextmanager
def built(folder, capability=90, ranks=1, rank=0, env=None, device="cpu", lora=None, text_only=False):
    leave_the_engine_out()
    with patch.dict(os.environ, env or {}), ExitStack() as patches:
        found = DeviceCapability(*divmod(capability, 10))
        patches.enter_context(patch.object(PLATFORM, "get_device_capability", return_value=found))
        # Before the model's file is imported, since some keep the class for later.
        patches.enter_context(patch.object(torch.cuda, "Event", MagicMock))
        settings = _settings(folder, ranks, lora, text_only)
        patches.enter_context(_one_of(ranks, rank))
        patches.enter_context(_cuda(capability))
        patches.enter_context(config.set_current_vllm_config(settings))
        with set_default_torch_dtype(settings.model_config.dtype), torch.device(device):
            model = initialize_model(settings)
        yield model, settings


def _settings(folder, ranks, lora, text_only):
    parallel = config.ParallelConfig()
    parallel.tensor_parallel_size = ranks  # the constructor would count this machine's GPUs
    return config.VllmConfig(
        model_config=config.ModelConfig(
            folder, max_model_len=128, enforce_eager=True, language_model_only=text_only
        ),
        parallel_config=parallel,
        lora_config=lora,
        compilation_config=config.CompilationConfig(mode=0, custom_ops=["none"]),
        load_config=config.LoadConfig(use_tqdm_on_load=False),
    )


def _one_of(ranks, rank):
    def group(size, place):
        members = MagicMock(size=lambda: size, rank=lambda: place)
        places = {"rank": place, "rank_in_group": place, "is_first_rank": True, "is_last_rank": True}
        return MagicMock(world_size=size, ranks=list(range(size)), device_group=members, **places)

    alone = dict.fromkeys(("_PP", "_DP", "_PCP", "_DCP", "_WORLD"), group(1, 0))
    return patch.multiple(parallel_state, _TP=group(ranks, rank), _EP=group(ranks, rank), **alone)


@contextmanager
def _cuda(capability):
    """What the compiled extension would say, and an attention layer that needs no backend."""

    def attention(layer, *_, **__):
        torch.nn.Module.__init__(layer)
        layer.has_sink, layer.impl = False, MagicMock(sinks=None)

    has_fp8 = capability >= 89
    replacements = [
        (PLATFORM, "_enum", PlatformEnum.CUDA),
        (PLATFORM, "supports_fp8", lambda *_: has_fp8),
        (torch.ops, "_C", _Operators()),
        (torch.cuda, "Stream", MagicMock),
        (Attention, "__init__", attention),
        (CustomOp, "dispatch_forward", lambda op, *_, **__: op.forward_native),
        (_custom_ops, "cutlass_scaled_mm_supports_fp8", lambda _: has_fp8),
    ] + [
        (module, "cutlass_fp8_supported", lambda: has_fp8)
        for name, module in list(sys.modules.items())
        if name.startswith("vllm.") and "cutlass_fp8_supported" in vars(module)
    ]
    with ExitStack() as patches:
        for replacement in replacements:
            patches.enter_context(patch.object(*replacement))
        yield


def _kernels(module):
    if (scheme := getattr(module, "scheme", None)) is not None:
        names = [type(value).__name__ for value in vars(scheme).values()]
        return [name for name in names if name.endswith("Kernel")] or [type(scheme).__name__]
    if any(name.startswith("w2_weight") for name, _ in module.named_parameters(recurse=False)):
        backends = [value for name, value in vars(module.quant_method).items() if name.endswith("backend")]
        return [f"experts on {getattr(backend, 'name', backend)}" for backend in backends] or ["experts"]
    return []


class _Watched(torch.Tensor):
    """A stored tensor that notes when it, or a slice of it, is copied into a parameter."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.cat:  # Falcon sorts its queries, keys and values into a new tensor
            for part in args[0]:
                getattr(part, "unread", []).clear()
        for unread in [arg.unread for arg in args if hasattr(arg, "unread")]:
            if function in (torch.Tensor.copy_, torch.Tensor.__setitem__, torch.Tensor.item):
                unread.clear()
            for part in result if isinstance(result, tuple) else [result]:
                if isinstance(part, cls):
                    part.unread = unread
        return result


def _load(model, settings):
    """vLLM's strict mode raises on a missing tensor, but some of its models pass over one in silence."""
    loader, marks = DefaultModelLoader(settings.load_config), []
    loader.enable_weights_track = True
    stored = loader.get_all_weights

    def watched(*arguments):
        for name, plain in stored(*arguments):
            tensor = plain.as_subclass(_Watched)
            tensor.unread = [name]
            marks.append(tensor.unread)
            yield name, tensor

    def tracked(model, loaded, **others):
        # Shared experts have a second name, under the module that runs them beside the others.
        parameters = dict(model.named_parameters(remove_duplicate=False))
        filled = {id(parameters[name]) for name in loaded or () if name in parameters}
        aliases = {name for name, parameter in parameters.items() if id(parameter) in filled}
        track(model, loaded and loaded | aliases, **others)

    track, loader.track_weights_loading = loader.track_weights_loading, tracked
    loader.get_all_weights = watched
    loader.load_weights(model, settings.model_config)
    return sorted(name for unread in marks for name in unread)
