"""Measure, on a fixed text, how closely the artifact follows the original, and an adapter its base."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch

from tryout_quantizer.errors import Refused
from tryout_quantizer.forward.layers import require_finite
from tryout_quantizer.forward.passes import Outputs, open_weights, run_model
from tryout_quantizer.forward.perplexity import Loss, measure_perplexity
from tryout_quantizer.forward.tokens import read_text, tokenize
from tryout_quantizer.forward.weights import QuantizedWeights
from tryout_quantizer.intake.decoder import Decoder
from tryout_quantizer.intake.model import Model, model_of
from tryout_quantizer.manifest import Fidelity
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.source import Source
from tryout_quantizer.tensors import StoredTensor

PASSAGE_TOKENS = 128


@dataclass(frozen=True)
class Original:
    """All that is measured without the artifact, and so can be measured while it is being written."""

    passages: list[torch.Tensor]
    outputs: Outputs
    base_perplexity: float | None


def run_original(model: Model, source: Source, device: str) -> Original:
    passages = tokenize(model, read_text("fidelity"), PASSAGE_TOKENS)
    tensors = {weight.name: weight.source for weight in model.weights}
    outputs = run_model(model, passages, partial(open_weights, tensors, source.read_run, device))
    require_finite(outputs.states, "original")
    return Original(passages, outputs, _base_perplexity(model, source, device))


def run_quantized(
    model: Model, scheme: Scheme, source: Source, stored: dict[str, StoredTensor], device: str
) -> Outputs:
    passages, read = tokenize(model, read_text("fidelity"), PASSAGE_TOKENS), _plain_reader(source)
    return run_model(model, passages, lambda names: QuantizedWeights(stored, names, scheme, read, device))


def measure_fidelity(
    model: Model,
    decoder: Decoder | None,
    scheme: Scheme,
    source: Source,
    stored: dict[str, StoredTensor],
    device: str,
    original: Original | None = None,
    quantized: Outputs | None = None,
) -> Fidelity:
    """Given both passes, it has only the heads left to apply."""
    original = original or run_original(model, source, device)
    quantized = quantized or run_quantized(model, scheme, source, stored, device)
    require_finite(quantized.states, "quantized")
    slices = zip(original.outputs.slices(), quantized.slices(), strict=True)
    if model.architecture.kind == "reward":
        figures = compare_scores(slices)
    else:
        loss = Loss(original.passages, device)
        figures = compare_logits((loss.add(old), new) for old, new in slices)
        figures["perplexity"] = loss.perplexity()
    return _fidelity(figures, original.passages, original.base_perplexity)


def measure_merge(model: Model, source: Source, stored: dict[str, StoredTensor], device: str) -> Fidelity:
    """For an adapter that was merged and not quantized. The artifact is the original."""
    passages = tokenize(model, read_text("fidelity"), PASSAGE_TOKENS)
    perplexity = measure_perplexity(model, stored, _plain_reader(source), passages, device)
    figures = {"mean_kl": 0.0, "top1_agreement": 1.0, "perplexity": perplexity}
    return _fidelity(figures, passages, _base_perplexity(model, source, device))


def _base_perplexity(model: Model, source: Source, device: str) -> float | None:
    if model.merged_from and model.architecture.kind == "chat":
        with suppress(Refused):  # an adapter can bring what its base lacks, such as a tokenizer
            base = model_of(model.merged_from[1], quantizing=False)
            tensors = {weight.name: weight.source for weight in base.weights}
            passages = tokenize(base, read_text("fidelity"), PASSAGE_TOKENS)
            return measure_perplexity(base, tensors, _plain_reader(source), passages, device)
    return None


def _fidelity(figures: dict[str, float], passages: list[torch.Tensor], base: float | None) -> Fidelity:
    digest = hashlib.sha256(read_text("fidelity").encode()).hexdigest()
    return Fidelity(**figures, tokens=sum(map(len, passages)), text_sha256=digest, base_perplexity=base)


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
