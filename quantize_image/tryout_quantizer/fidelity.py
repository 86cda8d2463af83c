"""Measure, on a fixed text, how closely the artifact follows the original, and an adapter its base."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch

from tryout_quantizer.errors import Refused
from tryout_quantizer.forward.layers import Attention, require_finite
from tryout_quantizer.forward.network import final_states
from tryout_quantizer.forward.perplexity import Loss, measure_perplexity
from tryout_quantizer.forward.tokens import read_text, tokenize
from tryout_quantizer.forward.weights import QuantizedWeights, Weights, forward_order
from tryout_quantizer.intake.decoder import Decoder
from tryout_quantizer.intake.model import Model, model_of
from tryout_quantizer.manifest import Fidelity
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.source import Source
from tryout_quantizer.tensors import StoredTensor

PASSAGE_TOKENS = 128


@torch.inference_mode()
def measure_fidelity(
    model: Model,
    decoder: Decoder,
    scheme: Scheme,
    source: Source,
    stored: dict[str, StoredTensor],
    device: str,
) -> Fidelity:
    passages = tokenize(model, read_text("fidelity"), PASSAGE_TOKENS)
    tokens, names = torch.cat(passages), forward_order(decoder)
    attention = Attention(model, decoder, [len(passage) for passage in passages], device)
    originals = {weight.name: weight.source for weight in model.weights}
    loss = Loss(passages, device)

    with (
        Weights([(name, originals[name]) for name in names], source.read_run, device) as original,
        QuantizedWeights(stored, names, scheme, _plain_reader(source), device) as quantized,
    ):
        before = require_finite(final_states(original, tokens, decoder, attention), "original")
        after = require_finite(final_states(quantized, tokens, decoder, attention), "quantized")
        heads = zip(original.rows(decoder.head), quantized.rows(decoder.head), strict=True)
        if decoder.labels:
            figures = compare_scores((before @ old.T, after @ new.T) for old, new in heads)
        else:
            figures = compare_logits((loss.add(before @ old.T), after @ new.T) for old, new in heads)
            figures["perplexity"] = loss.perplexity()
    return _fidelity(figures, len(tokens), model, source, device)


@torch.inference_mode()
def measure_merge(model: Model, source: Source, stored: dict[str, StoredTensor], device: str) -> Fidelity:
    """For an adapter that was merged and not quantized. The artifact is the original."""
    passages = tokenize(model, read_text("fidelity"), PASSAGE_TOKENS)
    perplexity = measure_perplexity(model, stored, _plain_reader(source), passages, device)
    figures = {"mean_kl": 0.0, "top1_agreement": 1.0, "perplexity": perplexity}
    return _fidelity(figures, sum(map(len, passages)), model, source, device)


def _fidelity(figures: dict[str, float], tokens: int, model: Model, source: Source, device: str) -> Fidelity:
    text = read_text("fidelity")
    if model.merged_from and "perplexity" in figures:
        with suppress(Refused):  # an adapter can bring what its base lacks, such as a tokenizer
            base = model_of(model.merged_from[1], quantizing=False)
            tensors = {weight.name: weight.source for weight in base.weights}
            read, passages = _plain_reader(source), tokenize(base, text, PASSAGE_TOKENS)
            figures["base_perplexity"] = measure_perplexity(base, tensors, read, passages, device)
    return Fidelity(**figures, tokens=tokens, text_sha256=hashlib.sha256(text.encode()).hexdigest())


def _plain_reader(source: Source) -> Callable[[list[Block]], Batch]:
    """It merges nothing in."""

    def read(run: list[Block]) -> Batch:
        source.on_read(sum(block.size for block in run))
        return source.reader.read_run(run)

    return read


def compare_logits(blocks: Iterator[tuple[torch.Tensor, torch.Tensor]]) -> dict[str, float]:
    """KL(original || quantized) and top-1 agreement, from one slice of the vocabulary at a time."""
    peaks, winners, masses, gaps, first = [], [], [], [], 0
    for old, new in blocks:
        both = torch.stack([old, new])
        peak, winner = both.max(-1)
        shares = both.sub_(peak[..., None]).exp_()
        peaks.append(peak)
        winners.append(winner + first)
        masses.append(shares.sum(-1))
        gaps.append((shares[0] * (old - new)).sum(-1))
        first += old.shape[1]
    peak, mass, gap = (torch.stack(slices).double() for slices in (peaks, masses, gaps))
    totals = (peak + mass.log()).logsumexp(0)  # of each model's softmax, for each token
    divergence = (gap * (peak[:, 0] - totals[0]).exp()).sum(0) - totals[0] + totals[1]
    top = torch.stack(winners).gather(0, peak.argmax(0, keepdim=True))[0]
    return {
        "mean_kl": max(require_finite(divergence, "original").mean().item(), 0.0),
        "top1_agreement": (top[0] == top[1]).double().mean().item(),
    }


def compare_scores(blocks: Iterator[tuple[torch.Tensor, torch.Tensor]]) -> dict[str, float]:
    """The share of pairs of texts that both models rank alike. Each prefix of a passage is a text."""
    old, new = (require_finite(torch.cat(scores, dim=1), "original") for scores in zip(*blocks, strict=True))
    left, right = torch.triu_indices(len(old), len(old), offset=1, device=old.device)
    alike = [
        ((a[left] - a[right]).sign() == (b[left] - b[right]).sign()).double().mean()
        for a, b in zip(old.T, new.T, strict=True)
    ]
    return {"score_agreement": torch.stack(alike).mean().item()}
