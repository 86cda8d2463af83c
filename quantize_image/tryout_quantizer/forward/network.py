"""The forward pass of the Llama-style families in float32, holding a few blocks of weights at a time.

`modules.py` runs these too, but importing transformers' models takes as long as verifying a small one, and
the bytes of a tuned artifact, which its key stands for, follow the last bit of this arithmetic.
"""

import torch
from torch.nn.functional import silu

from tryout_quantizer.forward.layers import Attention, normalize, route
from tryout_quantizer.forward.weights import Weights
from tryout_quantizer.intake.decoder import EMBEDDING, Decoder


def embed(weights: Weights, tokens: torch.Tensor, decoder: Decoder) -> torch.Tensor:
    return weights.look_up(EMBEDDING, tokens)


def final_states(
    weights: Weights, tokens: torch.Tensor, decoder: Decoder, attention: Attention
) -> torch.Tensor:
    """What the head is applied to."""

    def linear(module: str, inputs: torch.Tensor) -> torch.Tensor:
        outputs = weights.multiply(module, inputs)
        return outputs.add_(weights.whole(f"{module}.bias")) if decoder.has_bias(module) else outputs

    def normed(module: str) -> torch.Tensor:
        return normalize(hidden, decoder) * weights.whole(f"{module}.weight")

    def mlp(modules: tuple[str, str, str], inputs: torch.Tensor) -> torch.Tensor:
        gate, up, down = modules
        return linear(down, silu(linear(gate, inputs), inplace=True).mul_(linear(up, inputs)))

    hidden = embed(weights, tokens, decoder)
    for layer in range(decoder.layers):
        block = f"model.layers.{layer}"
        inputs = normed(f"{block}.input_layernorm")
        projected = [linear(f"{block}.self_attn.{part}_proj", inputs) for part in "qkv"]
        head_norms = [weights.whole(name) for name in decoder.head_norms(layer)]
        hidden += linear(f"{block}.self_attn.o_proj", attention(projected, head_norms))

        inputs = normed(f"{block}.post_attention_layernorm")
        if decoder.experts and (router := decoder.router(layer)):
            routing = route(linear(router, inputs), decoder.experts)
            visits = routing.T > 0  # sorted out for all experts at once, since a GPU must be waited for
            each = visits.nonzero()[:, 1].split(visits.sum(1).tolist())
            for modules, shares, visitors in zip(decoder.mlps(layer), routing.T, each, strict=True):
                hidden[visitors] += mlp(modules, inputs[visitors]) * shares[visitors, None]
        else:
            hidden += mlp(decoder.mlps(layer)[0], inputs)
    return normed("model.norm")
