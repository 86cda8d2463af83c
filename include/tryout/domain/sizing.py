"""How many GPUs a model's service needs."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from tryout.domain.errors import RefusedError

GIB = 2**30

_USABLE_SHARE = 0.9  # what vLLM takes of a GPU
_WORKSPACE = 2 * GIB  # on each GPU: activations, CUDA graphs and buffers
_SEQUENCES = 16  # of the usual length at once, which is one reply at the largest best_of
_TOKENS_A_STEP = 8192  # of a prompt, which a sliding layer holds on top of its window


class Footprint(BaseModel):
    weight_bytes: int
    cache_bytes_per_token: int
    kv_heads: int
    divides_by: int = Field(description="A tensor-parallel size must divide this.")
    sliding_bytes_per_token: int = Field(default=0, description="Of layers that see only `window` tokens.")
    window: int = 0
    state_bytes: int = Field(default=0, description="Of recurrent layers, for each sequence.")

    def bytes_on_each(self, gpus: int, context_tokens: int, usual_tokens: int | None = None) -> float:
        """With more GPUs than key-value heads, each head's cache is held several times."""
        # vLLM starts if one full context fits, and makes requests wait while the cache is full.
        cache = max(self._cache(usual_tokens or context_tokens) * _SEQUENCES, self._cache(context_tokens))
        spread = self.weight_bytes + self.state_bytes * _SEQUENCES
        return (spread / gpus + cache / min(gpus, self.kv_heads) + _WORKSPACE) / _USABLE_SHARE

    def _cache(self, tokens: int) -> int:
        in_window = min(tokens, self.window + _TOKENS_A_STEP)
        return self.cache_bytes_per_token * tokens + self.sliding_bytes_per_token * in_window

    def splits_over(self, gpus: int) -> bool:
        return self.divides_by % gpus == 0 and max(gpus, self.kv_heads) % min(gpus, self.kv_heads) == 0


@dataclass(frozen=True)
class Hardware:
    gpu_bytes: float
    fewest_gpus: int  # 0 where models are served on CPUs
    most_gpus: int


def gpus_for(
    footprint: Footprint | None, context_tokens: int, hardware: Hardware, usual_tokens: int | None = None
) -> int:
    """The fewest that will do. A service on CPUs counts as one."""
    if footprint is None or not hardware.fewest_gpus:
        return max(hardware.fewest_gpus, 1)
    splits = list(filter(footprint.splits_over, range(1, hardware.most_gpus + 1)))
    needed = {gpus: footprint.bytes_on_each(gpus, context_tokens, usual_tokens) for gpus in splits}
    fitting = [gpus for gpus in splits if needed[gpus] <= hardware.gpu_bytes]
    if fitting:
        return next((gpus for gpus in fitting if gpus >= hardware.fewest_gpus), fitting[-1])
    raise RefusedError(
        f"It can never fit. Its {footprint.weight_bytes / GIB:.1f} GiB of weights and a context of "
        f"{context_tokens:,} tokens need {needed[splits[-1]] / GIB:.1f} GiB "
        f"on each of {splits[-1]} GPUs, the most that it may have and its shapes allow, and a GPU has "
        f"{hardware.gpu_bytes / GIB:g} GiB. Choose a profile with fewer bits, or lower max_input_tokens "
        "or context_tokens."
    )
