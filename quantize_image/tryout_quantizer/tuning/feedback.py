"""Round a matrix's columns one at a time, and let those still to come absorb each one's error."""

import torch

TOP_CODE = 15
PANEL_COLUMNS = 64  # errors reach the columns outside a panel in one matrix product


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
        codes[panel], errors[panel] = _round_panel(
            feedback[:width], aims, goal[panel], scales[group_of[panel]], zeros[group_of[panel]]
        )
    return codes


def _round_panel(
    feedback: torch.Tensor, aims: torch.Tensor, goal: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives the codes and their errors."""
    codes, errors = torch.empty_like(goal), torch.empty_like(goal)
    for column in reversed(range(len(goal))):
        scale, zero = scales[column], zeros[column]
        code = torch.addcdiv(zero, aims[column], scale, out=codes[column]).round_().clamp_(0, TOP_CODE)
        error = torch.addcmul(goal[column], zero - code, scale, out=errors[column])
        aims[:column].addr_(feedback[column, :column], error)
    return codes, errors
