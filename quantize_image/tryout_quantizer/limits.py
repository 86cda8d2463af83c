"""How much a submission may ask for, and how sizes are spelled in messages."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30
LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)  # what vLLM's --max-lora-rank takes


@dataclass(frozen=True)
class Limits:
    max_model_bytes: int = 200 * GIB
    max_adapter_bytes: int = 8 * GIB
    max_header_bytes: int = 32 * MIB  # all shards together
    max_small_file_bytes: int = 64 * MIB
    max_shards: int = 512
    max_files: int = 10_000


def spell_size(size: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size:.0f} bytes"
