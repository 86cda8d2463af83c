"""What a server must hold for a model, and over how many GPUs it can spread that."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from math import ceil, gcd
from typing import Any

from tryout_quantizer.intake.classes import ModelClass, find_class, text_part
from tryout_quantizer.intake.model import Model

_NUMBER_BYTES = 2  # in the cache
_STATE_BYTES = 4  # a recurrent state may be held in float32
_VOCABULARY_STEP = 64  # vLLM pads the embedding to a multiple of this, and gives each GPU an equal share

_ATTENDS = re.compile(r"\.([qk]_proj|\w*qkv\w*|Wqkv|query(_key_value)?|c_attn|kv_\w*proj\w*)\.weight$")
_CUT_BY_COLUMNS = re.compile(
    r"\.((o|out|down|c)_proj|w2|fc2|fc_out|dense|dense_4h_to_h|output_linear)\.weight$"
)
_STATE_SIZES = ("linear_key_head_dim", "linear_head_dim", "mamba_d_state", "ssm_state_size", "state_size")

Layer = dict[str, tuple[int, ...]]  # its tensors' shapes


@dataclass(frozen=True)
class Footprint:
    weight_bytes: int
    cache_bytes_per_token: int  # of the layers that attend to the whole context
    kv_heads: int
    divides_by: int  # a tensor-parallel size must divide this
    sliding_bytes_per_token: int = 0  # of those that attend only to the last `window` tokens
    window: int = 0
    state_bytes: int = 0  # of the recurrent layers, for each sequence


def footprint_of(model: Model, weight_bytes: int, group_size: int | None, block_rows: int = 1) -> Footprint:
    known = find_class(model.architecture.name)
    if decoder := model.decoder:
        layers, heads, kv_heads, head_dim = decoder.layers, decoder.heads, decoder.kv_heads, decoder.head_dim
        # The matrices that are cut along their columns: no group may straddle two GPUs.
        cut = [heads * head_dim, *([decoder.experts.width] if decoder.experts else [])]
        if not decoder.experts or len(decoder.experts.layers) < layers:
            cut.append(decoder.mlp_width)
    else:
        heads = _count(model, known, "num_attention_heads", "n_head", "num_heads")
        kv_heads = min(_count(model, known, "num_key_value_heads") or heads, heads)
        layers = _count(model, known, "num_hidden_layers", "n_layer")
        hidden = _count(model, known, "hidden_size", "n_embd")
        head_dim = _count(model, known, "head_dim") or hidden // max(heads, 1)
        cut = [w.source.shape[1] for w in model.weights if w.quantizable and _CUT_BY_COLUMNS.search(w.name)]
    if head_dim % block_rows:  # a block of keys holds several heads, which must stay together
        cut.append(kv_heads * head_dim)
    divides_by = gcd(heads, *(width // (group_size or 1) for width in cut))
    vocabulary_rows = ceil(_count(model, known, "vocab_size") / _VOCABULARY_STEP) * _VOCABULARY_STEP
    divides_by = gcd(divides_by, vocabulary_rows) if divides_by else 1
    numbers = 2 * kv_heads * head_dim  # a key and a value
    plain = Footprint(weight_bytes, _NUMBER_BYTES * layers * numbers, max(kv_heads, 1), divides_by)
    return _by_layer(plain, model, known, numbers) if known and model.structure and not decoder else plain


def _by_layer(plain: Footprint, model: Model, known: ModelClass, usual_numbers: int) -> Footprint:
    config, layers = model.config, defaultdict[int, Layer](dict)
    for weight in model.weights:
        if (number := known.layer_of(weight.name)) is not None:
            layers[number][weight.name] = weight.source.shape
    # Latent attention keeps one compressed vector for all heads, and each GPU holds all of it.
    latent = known.size(config, "kv_lora_rank")
    window, kinds = known.size(config, "sliding_window"), _layer_types(known, config)
    with_a_cache = len(layers) - known.size(config, "num_kv_shared_layers")
    full, sliding, state, divides_by = 0, 0, 0, plain.divides_by
    for number, layer in layers.items():
        kind = kinds[number % len(kinds)]
        recurrent = next((name.removesuffix("A_log") for name in layer if name.endswith(".A_log")), None)
        if recurrent:
            state += _state_bytes(known, config, layer, recurrent)
            divides_by = gcd(
                divides_by, *layer[f"{recurrent}A_log"][-1:], known.size(config, "linear_num_key_heads")
            )
        others = {
            name: shape for name, shape in layer.items() if not (recurrent and name.startswith(recurrent))
        }
        if number < with_a_cache and (
            any(map(_ATTENDS.search, others)) or re.search("^(hybrid|full|slid)", kind)
        ):
            keys = [
                shape[0] for name, shape in others.items() if name.endswith("attn.k_proj.weight") and shape
            ]
            numbers = (
                latent + known.size(config, "qk_rope_head_dim") if latent else 2 * sum(keys) or usual_numbers
            )
            slides = bool(window) and kind == "sliding_attention"
            full, sliding = full + numbers * (not slides), sliding + numbers * slides
    if not (full or sliding or state):  # it spells its attention some other way
        return plain
    return replace(
        plain,
        cache_bytes_per_token=_NUMBER_BYTES * full,
        kv_heads=1 if latent else plain.kv_heads,
        divides_by=divides_by,
        sliding_bytes_per_token=_NUMBER_BYTES * sliding,
        window=window if sliding else 0,
        state_bytes=state,
    )


def _layer_types(known: ModelClass, config: dict[str, Any]) -> list[str]:
    """To be repeated. A layer of no known type counts as attending to everything, if it attends at all."""
    text = text_part(config)
    if (stated := text.get("layer_types") or text.get("layers_block_type")) and isinstance(stated, list):
        return [str(kind) for kind in stated]
    if 0 < (period := known.size(config, "sliding_window_pattern")) <= 1024:
        return ["sliding_attention"] * (period - 1) + [""]
    return known.layer_types or [""]


def _state_bytes(known: ModelClass, config: dict[str, Any], layer: Layer, module: str) -> int:
    outputs = (layer.get(f"{module}{name}.weight") for name in ("out_proj", "o_proj"))
    width = next((shape[-1] for shape in outputs if shape), 0)
    return _STATE_BYTES * width * next(filter(None, (known.size(config, key) for key in _STATE_SIZES)), 128)


def _count(model: Model, known: ModelClass | None, *keys: str) -> int:
    """0 if a class that is passed through unchecked spells it some other way."""
    stated = (part.get(key) for part in (text_part(model.config), model.config) for key in keys)
    usual = [known.size(model.config, keys[0])] if known else []
    return next((value for value in (*stated, *usual) if type(value) is int and value > 0), 0)
