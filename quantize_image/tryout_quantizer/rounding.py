"""The data-free profiles: each block is converted as it arrives, on all cores or on the GPU.

Reading, checking digests, converting and writing each have threads of their own, and run at the same time.
"""

import struct
from collections.abc import Callable
from contextlib import nullcontext

from tryout_quantizer.devices import allowed_cores
from tryout_quantizer.global_scales import finding_global_scales
from tryout_quantizer.kernels import compiled
from tryout_quantizer.kernels.floats import convert
from tryout_quantizer.layout import shape_bytes
from tryout_quantizer.plan import Recipe
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.source import Source
from tryout_quantizer.stores.base import Bytes

Kernel = Callable[[Bytes, str, int, Scheme, str, float], tuple[Bytes, Bytes]]
Converted = tuple[Block, Bytes, Bytes | None]  # values, and their scales if they are quantized

GPU_STREAMS = 4


def round_weights(recipe: Recipe, source: Source, write: Callable[[Bytes], None], device: str) -> None:
    scheme, dtype = recipe.layout.scheme, recipe.layout.dtype
    kernel, threads = _choose_kernel(device if scheme else "cpu")
    rows = scheme.scale_rows if scheme else 1
    finding = finding_global_scales(recipe.model, source) if scheme and scheme.nvfp4 else nullcontext(None)

    def convert_block(block: Block, data: Bytes) -> Converted:
        tensor = block.tensor
        with source.merged(block, data) as merged:
            if scheme and dtype and source.weights[tensor].quantizable:
                global_scale = global_scale_of(tensor) if global_scale_of else 1.0
                return block, *kernel(merged, tensor.dtype, tensor.shape[1], scheme, dtype, global_scale)
            target = dtype if dtype and not source.weights[tensor].keeps_dtype else tensor.dtype
            if not tensor.shape and target == tensor.dtype:
                return block, merged, None  # a single number may be a bound, and then infinite on purpose
            return block, convert(merged, tensor.dtype, target), None

    def convert_batch(batch: Batch) -> list[Converted]:
        return [convert_block(block, data) for block, data in batch if block.tensor in source.weights]

    with (
        finding as global_scale_of,
        source.reader.mapped(convert_batch, recipe.model.shards, source.on_read, threads, rows) as converted,
    ):
        waiting: list[Bytes] = []  # a matrix's scales follow its values, so only they stay in memory
        for block, values, scales in (result for batch in converted for result in batch):
            write(values)
            if scheme and scales is not None:
                waiting.append(scales)
                if block.last:
                    if global_scale_of:
                        waiting.append(struct.pack("<f", global_scale_of(block.tensor)))
                    elif scheme.packed:
                        waiting.append(shape_bytes(block.tensor.shape))
                    write(b"".join(waiting))
                    waiting.clear()


def _choose_kernel(device: str) -> tuple[Kernel, int]:
    if device == "cpu":
        return compiled.quantize_rows, allowed_cores()
    from tryout_quantizer.kernels.cuda import CudaKernel

    return CudaKernel(device).quantize_rows, GPU_STREAMS
