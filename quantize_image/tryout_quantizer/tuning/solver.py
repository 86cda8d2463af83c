"""Fit one matrix to 4 bits so that its outputs on the calibration text change least.

Three steps, each judged by that output error:

1. Shift the weights, by ridge regression, to undo some of the error that earlier matrices have put into
   this one's inputs.
2. Choose each group's range from a few candidates.
3. Round the columns one at a time, the most active first, and let those still to come absorb each one's
   error. This is GPTQ, written with one Cholesky factor in place of an inverse.
"""

from dataclasses import dataclass

import torch

from tryout_quantizer.profiles import Scheme
from tryout_quantizer.tuning.feedback import PANEL_COLUMNS as PANEL_COLUMNS  # a released name
from tryout_quantizer.tuning.feedback import TOP_CODE, round_with_feedback

DRIFT_SHARE = 0.5  # a full correction fits the calibration text better, and other text worse
RANGE_SHARES = (1.0, 0.96, 0.92, 0.88)


@dataclass(frozen=True)
class Inputs:
    """What the calibration text feeds a matrix, with the columns sorted from least to most active."""

    order: torch.Tensor
    factor: torch.Tensor  # lower Cholesky factor of the damped second moments


@dataclass(frozen=True)
class Fitted:
    codes: torch.Tensor  # [rows, columns]
    scales: torch.Tensor  # [rows, groups]
    zeros: torch.Tensor  # [rows, groups]

    def values(self) -> torch.Tensor:
        groups = self.codes.view(*self.scales.shape, -1)
        return (groups - self.zeros[..., None]).mul_(self.scales[..., None]).flatten(1)


def summarize_inputs(inputs: torch.Tensor) -> Inputs:
    tokens, columns = inputs.shape
    energy = inputs.square().sum(0)
    order = energy.argsort(stable=True)
    ordered = inputs[:, order]
    moments = ordered.T @ ordered
    # Each column is damped by its own energy, as a few huge ones would swamp a shared amount. The fewer
    # tokens there are to a column, the less their correlations are believed.
    doubt = 0.02 + columns / max(tokens, 1)
    moments.diagonal().add_(energy[order] * doubt + energy.median() * 0.05 + 1e-12)
    return Inputs(order, torch.linalg.cholesky(moments))


def fit_matrix(
    weight: torch.Tensor, pull: torch.Tensor, inputs: Inputs, scheme: Scheme, scale_dtype: torch.dtype
) -> Fitted:
    """`pull` is inputs.T @ (the original model's outputs - this weight's outputs on the drifted inputs)."""
    order, restore = inputs.order, inputs.order.argsort()
    group_size = scheme.group_size or weight.shape[1]
    goal = weight.T[order].add_(torch.cholesky_solve(pull[order], inputs.factor), alpha=DRIFT_SHARE)
    sensitivity = inputs.factor.diagonal()[restore].square().view(-1, group_size, 1)
    groups = goal[restore].unflatten(0, (-1, group_size))
    scales, zeros = _choose_ranges(groups, sensitivity, scheme.symmetric, scale_dtype)
    codes = round_with_feedback(goal, inputs.factor, scales, zeros, (order // group_size).tolist())
    return Fitted(codes[restore].T.contiguous(), scales.T.contiguous(), zeros.T.contiguous())


def _choose_ranges(
    groups: torch.Tensor, sensitivity: torch.Tensor, symmetric: bool, scale_dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor]:
    """`groups` is [groups, columns of a group, rows]; scales and zero points come back as [groups, rows]."""
    low, high = groups.amin(1, keepdim=True).clamp(max=0), groups.amax(1, keepdim=True).clamp(min=0)
    full_step = torch.maximum(high / 7.25, low / -8.25) if symmetric else (high - low) / TOP_CODE
    candidates = []
    for share in RANGE_SHARES:
        scales = (full_step * share).clamp(min=2.0**-24).to(scale_dtype).float()
        centred = (TOP_CODE / 2 - (high + low) / 2 / scales).round().clamp(0, TOP_CODE)
        zeros = torch.full_like(scales, 8) if symmetric else centred
        ratios = groups / scales
        misses = ratios.round().clamp_(-zeros, TOP_CODE - zeros).sub_(ratios).square_()
        candidates.append(torch.stack([sensitivity.mT @ misses * scales.square(), scales, zeros]))
    costs, scales, zeros = torch.cat(candidates, dim=2)
    best = costs.argmin(1, keepdim=True)
    return scales.gather(1, best)[:, 0], zeros.gather(1, best)[:, 0]
