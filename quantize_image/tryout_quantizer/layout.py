"""Every byte of the output has its place before any weight is read, so files can be written in one pass."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from tryout_quantizer.intake.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from tryout_quantizer.intake.checkpoint import CONFIG, INDEX, SINGLE_FILE
from tryout_quantizer.intake.documents import dump_object
from tryout_quantizer.intake.model import Model
from tryout_quantizer.intake.shapes import Weight
from tryout_quantizer.intake.unmerged import Unmerged
from tryout_quantizer.limits import GIB
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.tensors import FLOAT_NAMES, Tensor, encode_header

SHARD_BYTES = 4 * GIB


@dataclass(frozen=True)
class OutputShard:
    name: str
    header: bytes
    tensors: list[Tensor]

    @cached_property
    def size(self) -> int:
        return len(self.header) + sum(tensor.size for tensor in self.tensors)


@dataclass(frozen=True)
class Layout:
    scheme: Scheme | None
    dtype: str | None  # of scales and unquantized tensors; None keeps each tensor's own
    weights: list[Weight]  # in the order in which they are written
    shards: list[OutputShard]
    small_files: dict[str, bytes]

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards) + sum(map(len, self.small_files.values()))


def lay_out(model: Model, scheme: Scheme | None, calibrated: bool) -> Layout:
    # Calibration goes through the model layer by layer; everything else follows the source's bytes.
    position = {shard.file: number for number, shard in enumerate(model.shards)}
    as_stored = sorted(model.weights, key=lambda w: (position[w.source.file], w.source.start, w.source.size))
    weights = model.weights if calibrated else as_stored
    dtype = _serving_dtype(weights) if scheme else None

    groups: list[list[Tensor]] = []
    size, file = 0, None
    for weight in weights:
        tensors = stored_as(weight, scheme, dtype)
        added = sum(tensor.size for tensor in tensors)
        if not groups or (size + added > SHARD_BYTES if scheme else weight.source.file is not file):
            groups.append([])
            size = 0
        groups[-1] += tensors
        size, file = size + added, weight.source.file

    # A shard that passes through untouched keeps its header, and so its digest.
    headers = {tuple(Tensor(t.name, t.dtype, t.shape) for t in s.tensors): s.header for s in model.shards}
    shards = [
        OutputShard(
            _shard_name(number, len(groups)), headers.get(tuple(group)) or encode_header(group), group
        )
        for number, group in enumerate(groups, 1)
    ]
    index = {INDEX: _index(shards)} if len(shards) > 1 else {}
    return Layout(
        scheme,
        dtype,
        weights,
        shards,
        {**model.tokenizer_files, **index, CONFIG: _config(model, scheme, dtype)},
    )


def lay_out_unmerged(adapter: Unmerged) -> Layout:
    weights = sorted((Weight(*factor) for factor in adapter.factors.items()), key=lambda w: w.source.start)
    tensors = [tensor for weight in weights for tensor in stored_as(weight, None, None)]
    shard = OutputShard(ADAPTER_WEIGHTS, encode_header(tensors), tensors)
    return Layout(None, None, weights, [shard], {ADAPTER_CONFIG: adapter.config})


def stored_as(weight: Weight, scheme: Scheme | None, dtype: str | None) -> list[Tensor]:
    dtype = dtype if dtype and not weight.keeps_dtype else weight.source.dtype
    if scheme is None or not weight.quantizable:
        return [Tensor(weight.name, dtype, weight.source.shape)]
    name, (rows, columns) = weight.name, weight.source.shape
    groups = ceil(columns / (scheme.scale_columns or columns))
    if scheme.nvfp4:
        return [
            Tensor(f"{name}_packed", "U8", (rows, columns // 2)),
            Tensor(f"{name}_scale", "F8_E4M3", (rows, groups)),
            Tensor(f"{name}_global_scale", "F32", (1,)),
        ]
    scale = Tensor(f"{name}_scale", dtype, (ceil(rows / scheme.scale_rows), groups))
    if not scheme.packed:
        return [Tensor(name, "F8_E4M3" if scheme.number == "float" else "I8", (rows, columns)), scale]
    per_word = 32 // scheme.bits
    zero_points = (
        [] if scheme.symmetric else [Tensor(f"{name}_zero_point", "I32", (rows // per_word, groups))]
    )
    packed = Tensor(f"{name}_packed", "I32", (rows, columns // per_word))
    return [packed, scale, *zero_points, Tensor(f"{name}_shape", "I64", (2,))]


def shape_bytes(shape: tuple[int, ...]) -> bytes:
    return b"".join(side.to_bytes(8, "little") for side in shape)


def _serving_dtype(weights: list[Weight]) -> str:
    """Quantized kernels take 16-bit activations, and only bfloat16 has the range of float32."""
    commonest = Counter(weight.source.dtype for weight in weights if weight.quantizable).most_common(1)[0][0]
    return "F16" if commonest == "F16" else "BF16"


def _shard_name(number: int, total: int) -> str:
    return SINGLE_FILE if total == 1 else f"model-{number:05}-of-{total:05}.safetensors"


def _index(shards: list[OutputShard]) -> bytes:
    weight_map = {tensor.name: shard.name for shard in shards for tensor in shard.tensors}
    total = sum(shard.size - len(shard.header) for shard in shards)
    return dump_object({"metadata": {"total_size": total}, "weight_map": weight_map})


def _config(model: Model, scheme: Scheme | None, dtype: str | None) -> bytes:
    config = dict(model.config)
    config.pop("transformers_weights", None)  # would point loaders at a file that the output does not have
    if scheme and dtype and model.structure:
        config["quantization_config"] = scheme.to_config(list(model.structure.ignore))
        # transformers unpacks nvfp4 to bfloat16, whatever the rest of the model is in.
        config["dtype"] = config["torch_dtype"] = FLOAT_NAMES["BF16" if scheme.nvfp4 else dtype]
    return dump_object(config)
