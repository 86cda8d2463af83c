"""Round a matrix's columns one at a time, and let those still to come absorb each one's error."""

from collections.abc import Callable
from functools import lru_cache

import torch

TOP_CODE = 15
PANEL_COLUMNS = 64  # errors reach the columns outside a panel in one matrix product

Rounded = tuple[torch.Tensor, torch.Tensor]  # codes and errors


def round_with_feedback(
    goal: torch.Tensor, factor: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor, groups: list[int]
) -> torch.Tensor:
    """`goal` is [columns, rows], and the last column is rounded first."""
    codes, errors = torch.empty_like(goal), torch.empty_like(goal)
    group_of = torch.tensor(groups, device=goal.device)
    for end in range(len(goal), 0, -PANEL_COLUMNS):
        start = max(end - PANEL_COLUMNS, 0)
        panel, width = slice(start, end), end - start
        feedback = factor[start:, panel] / factor.diagonal()[panel]
        aims = goal[panel].addmm(feedback[width:].T, errors[end:])
        round_panel = _recorded(width, goal.shape[1], goal.device) if goal.is_cuda else _round_panel
        codes[panel], errors[panel] = round_panel(
            feedback[:width], aims, goal[panel], scales[group_of[panel]], zeros[group_of[panel]]
        )
    return codes


def _round_panel(
    feedback: torch.Tensor, aims: torch.Tensor, goal: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor
) -> Rounded:
    codes, errors = torch.empty_like(goal), torch.empty_like(goal)
    for column in reversed(range(len(goal))):
        scale, zero = scales[column], zeros[column]
        code = torch.addcdiv(zero, aims[column], scale, out=codes[column]).round_().clamp_(0, TOP_CODE)
        error = torch.addcmul(goal[column], zero - code, scale, out=errors[column])
        aims[:column].addr_(feedback[column, :column], error)
    return codes, errors


@lru_cache(maxsize=16)
def _recorded(width: int, rows: int, device: torch.device) -> Callable[..., Rounded]:
    """`_round_panel` as a CUDA graph, since launching its hundreds of tiny steps costs more than they do.

    Each call overwrites the last one's results.
    """
    inputs = [torch.ones(width, length, device=device) for length in (width, rows, rows, rows, rows)]
    graph = torch.cuda.CUDAGraph()
    # Other threads go on copying weights to the device meanwhile.
    with (
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(device), capture_error_mode="thread_local"),
    ):
        results = _round_panel(*inputs)

    def replay(*values: torch.Tensor) -> Rounded:
        for place, value in zip(inputs, values, strict=True):
            place.copy_(value)
        graph.replay()
        return results

    return replay
