"""A Llama-like decoder over a ragged batch: all requests' tokens go through each weight together."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from tryout_runtime.model.architecture import Architecture
from tryout_runtime.model.checkpoint import Checkpoint
from tryout_runtime.model.feed_forward import Experts, GatedMLP
from tryout_runtime.model.interface import Logits, Segment
from tryout_runtime.model.kv_cache import KVCache, attend
from tryout_runtime.model.linear import Linear, make_linear
from tryout_runtime.model.rotary import Rotary, rotate

LOADING_THREADS = 2  # each holds a layer twice while it works


class Layer:
    def __init__(self, architecture: Architecture, checkpoint: Checkpoint, index: int) -> None:
        self.architecture, self.index = architecture, index
        prefix = f"model.layers.{index}"
        attention = f"{prefix}.self_attn"
        width, head_dim = architecture.width, architecture.head_dim
        heads = {"q": architecture.heads, "k": architecture.kv_heads, "v": architecture.kv_heads}
        self.attention_norm = checkpoint.vector(f"{prefix}.input_layernorm.weight", width)
        self.qkv = checkpoint.linear(
            {f"{attention}.{kind}_proj": count * head_dim for kind, count in heads.items()},
            width,
            bias=architecture.qkv_bias,
        )
        self.qk_norm = None
        if architecture.family.startswith("qwen3"):
            norms = {kind: checkpoint.vector(f"{attention}.{kind}_norm.weight", head_dim) for kind in "qk"}
            self.qk_norm = torch.cat([norm.expand(heads[kind], -1) for kind, norm in norms.items()])
        self.output = checkpoint.linear(
            {f"{attention}.o_proj": width}, heads["q"] * head_dim, bias=architecture.output_bias
        )
        self.feed_forward_norm = checkpoint.vector(f"{prefix}.post_attention_layernorm.weight", width)
        self.feed_forward: Callable[[Tensor], Tensor] = (
            Experts(architecture, checkpoint, prefix)
            if index in architecture.expert_layers
            else GatedMLP(architecture, checkpoint, f"{prefix}.mlp", architecture.mlp_width)
        )

    def __call__(self, hidden: Tensor, segments: list[Segment], cos: Tensor, sin: Tensor) -> Tensor:
        architecture, eps = self.architecture, self.architecture.norm_eps
        heads = self.qkv(normalize(hidden, self.attention_norm, eps)).unflatten(
            1, (-1, architecture.head_dim)
        )
        queries_and_keys = heads.narrow(1, 0, architecture.heads + architecture.kv_heads)
        if self.qk_norm is not None:
            queries_and_keys.copy_(normalize(queries_and_keys, self.qk_norm, eps))
        rotate(queries_and_keys, cos, sin)
        hidden += self.output(attend(architecture, self.index, heads, segments))
        hidden += self.feed_forward(normalize(hidden, self.feed_forward_norm, eps))
        return hidden


class Decoder:
    def __init__(self, architecture: Architecture, checkpoint: Checkpoint) -> None:
        self.architecture, self.traits = architecture, architecture.traits
        self.slots = checkpoint.slots
        self.embeddings = checkpoint.take(
            "model.embed_tokens.weight", self.traits.vocab_size, architecture.width
        )
        self.norm = checkpoint.vector("model.norm.weight", architecture.width)
        with ThreadPoolExecutor(LOADING_THREADS) as pool:
            head = pool.submit(self.load_head, checkpoint)
            self.layers = list(
                pool.map(partial(Layer, architecture, checkpoint), range(len(architecture.windows)))
            )
            self.head = head.result()
        self.rotary = Rotary(architecture.rope, architecture.head_dim)

    def load_head(self, checkpoint: Checkpoint) -> Linear:
        if self.traits.labels:
            return checkpoint.linear({"score": len(self.traits.labels)}, self.architecture.width)
        if self.architecture.tied and "lm_head.weight" not in checkpoint.unread:
            return make_linear(self.embeddings.float(), round_to_half=checkpoint.round_to_half)
        return checkpoint.linear({"lm_head": self.traits.vocab_size}, self.architecture.width)

    def new_cache(self) -> KVCache:
        return KVCache(self.architecture)

    @torch.inference_mode()
    def forward(self, segments: list[Segment]) -> Logits:
        if self.slots:
            self.slots.select([segment.adapter for segment in segments for _ in segment.tokens])
        cos, sin = self.rotary.at(torch.cat([segment.cache.extend(segment) for segment in segments]))
        hidden = self.embeddings[[token for segment in segments for token in segment.tokens]].float()
        for layer in self.layers:
            hidden = layer(hidden, segments, cos, sin)
        ends = accumulate(len(segment.tokens) for segment in segments)
        rows = [
            row
            for segment, end in zip(segments, ends, strict=True)
            for row in range(end - segment.outputs, end)
        ]
        if not rows:
            return torch.empty(0, 0).numpy()
        return self.head(normalize(hidden[rows], self.norm, self.architecture.norm_eps)).numpy()


def normalize(hidden: Tensor, weight: Tensor, eps: float) -> Tensor:
    return rms_norm(hidden, [hidden.shape[-1]], eps=eps).mul_(weight)
