"""The tensors that a decoder must have, and whether the checkpoint has exactly those."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.decoder import EMBEDDING, MAX_WIDTH, Decoder
from tryout_quantizer.tensors import FLOAT_NAMES, StoredTensor

# Buffers that old releases of transformers saved, and the value head that PPO training leaves behind.
_LEFTOVER = re.compile(r".*\.rotary_emb\.(inv_freq|cos_cached|sin_cached)|v_head\..*")


@dataclass(frozen=True)
class Expected:
    name: str
    shape: tuple[int, ...]
    quantizable: bool = False


@dataclass(frozen=True)
class Weight:
    """A tensor of the model, under the name that the output gives it."""

    name: str
    source: StoredTensor
    quantizable: bool = False
    keeps_dtype: bool = False  # even in a quantized model


def expected_tensors(decoder: Decoder) -> Iterator[Expected]:
    """In the order in which a forward pass uses them."""
    yield Expected(EMBEDDING, (decoder.vocabulary, decoder.hidden))
    for layer in range(decoder.layers):
        yield from _layer_tensors(decoder, layer)
    yield Expected("model.norm.weight", (decoder.hidden,))
    if decoder.head != EMBEDDING:
        yield Expected(decoder.head, (decoder.labels or decoder.vocabulary, decoder.hidden))


def _layer_tensors(decoder: Decoder, layer: int) -> Iterator[Expected]:
    def linear(module: str, rows: int, columns: int) -> Iterator[Expected]:
        yield Expected(f"{module}.weight", (rows, columns), quantizable=True)
        if decoder.has_bias(module):
            yield Expected(f"{module}.bias", (rows,))

    hidden, head_dim, block = decoder.hidden, decoder.head_dim, f"model.layers.{layer}"
    yield Expected(f"{block}.input_layernorm.weight", (hidden,))
    yield from linear(f"{block}.self_attn.q_proj", decoder.heads * head_dim, hidden)
    yield from linear(f"{block}.self_attn.k_proj", decoder.kv_heads * head_dim, hidden)
    yield from linear(f"{block}.self_attn.v_proj", decoder.kv_heads * head_dim, hidden)
    yield from (Expected(name, (head_dim,)) for name in decoder.head_norms(layer))
    yield from linear(f"{block}.self_attn.o_proj", hidden, decoder.heads * head_dim)
    yield Expected(f"{block}.post_attention_layernorm.weight", (hidden,))
    width = decoder.mlp_width
    if decoder.experts and (router := decoder.router(layer)):
        width = decoder.experts.width
        yield Expected(f"{router}.weight", (decoder.experts.count, hidden))
    for gate, up, down in decoder.mlps(layer):
        yield from linear(gate, width, hidden)
        yield from linear(up, width, hidden)
        yield from linear(down, hidden, width)


def match_weights(decoder: Decoder, stored: dict[str, StoredTensor]) -> list[Weight]:
    """The model's weights in forward order, without the leftovers."""
    unused = dict(stored)
    if decoder.tied and EMBEDDING not in unused and "lm_head.weight" in unused:
        unused[EMBEDDING] = unused.pop("lm_head.weight")  # safetensors keeps either one of a tied pair
    weights = [_match(expected, unused) for expected in expected_tensors(decoder)]
    # A stored copy of a tied head stays, so that each loader treats the output as it treats the source.
    if "lm_head.weight" in unused and not decoder.labels:
        weights.append(_match(Expected("lm_head.weight", weights[0].source.shape), unused))
    if extra := [name for name in unused if name != "lm_head.weight" and not _LEFTOVER.fullmatch(name)]:
        raise misplaced(extra)
    return weights


def _match(expected: Expected, unused: dict[str, StoredTensor]) -> Weight:
    if expected.name not in unused:
        raise lacking(expected.name)
    tensor = unused.pop(expected.name)
    require_fit(expected, tensor)
    return Weight(expected.name, tensor, expected.quantizable)


def lacking(name: str) -> Refused:
    return Refused(
        f"The checkpoint lacks {name}, which config.json calls for. "
        "Use the config that the model was saved with, or save the whole model again."
    )


def misplaced(names: list[str]) -> Refused:
    return Refused(
        f"The checkpoint holds {names[0]} ({len(names)} in all), for which config.json has no place. "
        "Use the config that the model was saved with."
    )


def require_fit(expected: Expected, tensor: StoredTensor, in_floats: bool = True) -> None:
    name = expected.name
    if tensor.shape != expected.shape:
        raise Refused(
            f"{name} has the shape {list(tensor.shape)}, but config.json calls for {list(expected.shape)}. "
            "Use the config that the model was saved with."
        )
    if in_floats and tensor.dtype not in FLOAT_NAMES:
        raise Refused(
            f"{name} is stored as {tensor.dtype}, and config.json has no quantization_config. "
            "Submit the model in bfloat16, float16 or float32."
        )
    if in_floats and tensor.shape[-1] > MAX_WIDTH:
        raise Refused(f"{name} is wider than the limit of {MAX_WIDTH:,} columns. Submit a narrower model.")
