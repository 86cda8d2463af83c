"""What a server must hold for a model, and over how many GPUs it can spread that."""

from dataclasses import dataclass
from math import ceil, gcd

from tryout_quantizer.intake.documents import Settings
from tryout_quantizer.intake.model import Model

_CACHE_BYTES = 2 * 2  # a key and a value, of 16 bits a number
_VOCABULARY_STEP = 64  # vLLM pads the embedding to a multiple of this, and gives each GPU an equal share


@dataclass(frozen=True)
class Footprint:
    weight_bytes: int
    cache_bytes_per_token: int
    kv_heads: int
    divides_by: int  # a tensor-parallel size must divide this


def footprint_of(model: Model, weight_bytes: int, group_size: int | None, block_rows: int = 1) -> Footprint:
    if decoder := model.decoder:
        layers, heads, kv_heads, head_dim = decoder.layers, decoder.heads, decoder.kv_heads, decoder.head_dim
        # The matrices that are cut along their columns: no group may straddle two GPUs.
        cut = [heads * head_dim, *([decoder.experts.width] if decoder.experts else [])]
        if not decoder.experts or len(decoder.experts.layers) < layers:
            cut.append(decoder.mlp_width)
        if head_dim % block_rows:  # a block of keys holds several heads, which must stay together
            cut.append(kv_heads * head_dim)
        divides_by = gcd(heads, *(width // (group_size or 1) for width in cut))
    else:
        layers, heads = (
            _count(model, "num_hidden_layers", "n_layer"),
            _count(model, "num_attention_heads", "n_head"),
        )
        kv_heads = _count(model, "num_key_value_heads") or heads
        head_dim = _count(model, "head_dim") or _count(model, "hidden_size", "n_embd") // max(heads, 1)
        divides_by = heads
    vocabulary_rows = ceil(_count(model, "vocab_size") / _VOCABULARY_STEP) * _VOCABULARY_STEP
    divides_by = gcd(divides_by, vocabulary_rows) if divides_by else 1
    cache = _CACHE_BYTES * layers * kv_heads * head_dim
    return Footprint(weight_bytes, cache, max(kv_heads, 1), divides_by)


def _count(model: Model, *keys: str) -> int:
    """0 if a family that is passed through unchecked spells it some other way."""
    sections = (model.config, Settings("config.json", model.config).section("text_config").values)
    found = (section.get(key) for section in sections for key in keys)
    return next((value for value in found if type(value) is int and value > 0), 0)
