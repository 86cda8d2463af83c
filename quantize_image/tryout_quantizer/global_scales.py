"""nvfp4's global scales. Each needs the largest weight of all the matrices that vLLM fuses."""

from tryout_quantizer.devices import allowed_cores
from tryout_quantizer.fusion import fused_groups
from tryout_quantizer.intake.model import Model
from tryout_quantizer.kernels.cpu import global_scale_of
from tryout_quantizer.kernels.floats import largest_magnitude
from tryout_quantizer.reader import Batch
from tryout_quantizer.source import Source
from tryout_quantizer.stages import mapped_ahead
from tryout_quantizer.tensors import StoredTensor


def find_global_scales(model: Model, source: Source) -> dict[StoredTensor, float]:
    matrices = {weight.name: weight.source for weight in model.weights if weight.quantizable}
    largest = dict.fromkeys(matrices.values(), 0.0)

    def measure(batch: Batch) -> list[tuple[StoredTensor, float]]:
        found = []
        for block, data in batch:
            if block.tensor in largest:
                with source.merged(block, data) as merged:
                    found.append((block.tensor, largest_magnitude(merged, block.tensor.dtype)))
        return found

    with (
        source.reader.stream(model.shards, lambda size: None) as batches,
        mapped_ahead(measure, batches, threads=allowed_cores(), ahead=allowed_cores() + 2) as measured,
    ):
        for tensor, magnitude in (pair for found in measured for pair in found):
            largest[tensor] = max(largest[tensor], magnitude)
    groups = [[matrices[name] for name in group] for group in fused_groups(matrices)]
    return {
        tensor: global_scale_of(max(largest[member] for member in group), group[0].dtype)
        for group in groups
        for tensor in group
    }
