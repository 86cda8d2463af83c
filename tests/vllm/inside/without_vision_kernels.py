"""Import this first. Vision towers import torchvision, whose compiled part needs CUDA's torch."""

import torch

# torchvision describes these when it is imported, whether or not they were loaded. No model calls them.
for operator in ("nms", "qnms"):
    torch.library.define(f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float overlap) -> Tensor")
