"""Weights with a scale for each block, back in float32. Nothing here waits for a GPU."""

from functools import cache

import torch

FP4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def unpack_fp4(packed: torch.Tensor) -> torch.Tensor:
    """Two E2M1 numbers from each byte, the first one lowest."""
    return torch.nn.functional.embedding(packed.int(), _pairs(packed.device)).flatten(-2)


@cache
def _pairs(device: torch.device) -> torch.Tensor:
    values = [*FP4_MAGNITUDES, *(-magnitude for magnitude in FP4_MAGNITUDES)]
    return torch.tensor(
        [(low, high) for high in values for low in values], dtype=torch.float32, device=device
    )


def scale_blocks(
    values: torch.Tensor, scales: torch.Tensor, height: int, width: int, first_row: int = 0
) -> torch.Tensor:
    """In place. `values` are a matrix's rows from `first_row` on, and `scales` are the whole matrix's."""
    rows, columns = values.shape
    by_row = scales[torch.arange(first_row, first_row + rows, device=scales.device) // height]
    whole = columns // width
    values[:, : whole * width].view(rows, whole, width).mul_(by_row[:, :whole, None])
    if columns % width:
        values[:, whole * width :].mul_(by_row[:, whole:])
    return values
