"""The quantization profiles, and how compressed-tensors describes each in config.json."""

from dataclasses import dataclass
from typing import Any, Literal

from tryout_quantizer.errors import Refused

GROUP_SIZES = (128, 64, 32)  # those that vLLM's Marlin kernels take


@dataclass(frozen=True)
class Scheme:
    """How one weight matrix is stored. Without a group size or a block, each row has one scale."""

    bits: int
    number: Literal["int", "float"] = "int"
    group_size: int | None = None
    symmetric: bool = True
    quantizes_activations: bool = False
    block: tuple[int, int] | None = (
        None  # the rows and columns that share a scale, where the format fixes them
    )

    @property
    def packed(self) -> bool:
        return self.nvfp4 or (self.number == "int" and not self.quantizes_activations)

    @property
    def nvfp4(self) -> bool:
        """Its scales are FP8, and are divided by one global scale for the matrix."""
        return self.number == "float" and self.bits == 4

    @property
    def scale_rows(self) -> int:
        return self.block[0] if self.block else 1

    @property
    def scale_columns(self) -> int | None:
        return self.block[1] if self.block else self.group_size

    @property
    def half_range(self) -> float:
        """What the largest magnitude in a group is mapped to."""
        if self.number == "float":
            return 6.0 if self.nvfp4 else 448.0
        return ((1 << self.bits) - 1) / 2

    def to_config(self, ignore: list[str]) -> dict[str, Any]:
        storage = "pack-quantized" if self.packed else f"{self.number}-quantized"
        numbers = {"num_bits": self.bits, "type": self.number, "symmetric": self.symmetric}
        weights: dict[str, Any] = {
            "strategy": "group" if self.group_size else "channel",
            "group_size": self.group_size,
        }
        inputs: dict[str, Any] = {"strategy": "token"}
        if self.nvfp4:
            storage = "nvfp4-pack-quantized"
            weights = {
                "strategy": "tensor_group",
                "group_size": self.scale_columns,
                "scale_dtype": "torch.float8_e4m3fn",
            }
        elif self.block:
            weights = {"strategy": "block", "block_structure": list(self.block)}
            inputs = {"strategy": "group", "group_size": self.scale_columns}
        group = {
            "targets": ["Linear"],
            "format": storage,
            "weights": {**numbers, **weights, "dynamic": False},
            "input_activations": {**numbers, **inputs, "dynamic": True}
            if self.quantizes_activations
            else None,
            "output_activations": None,
        }
        return {
            "quant_method": "compressed-tensors",
            "quantization_status": "compressed",
            "format": storage,
            "config_groups": {"group_0": group},
            "ignore": ignore,
        }


@dataclass(frozen=True)
class Profile:
    name: str
    summary: str
    scheme: Scheme | None
    calibrated: bool = False
    gentler: str | None = None  # the profile to suggest when this one loses too much

    @property
    def grouped(self) -> bool:
        return self.scheme is not None and self.scheme.packed and not self.scheme.block


PROFILES: dict[str, Profile] = {
    profile.name: profile
    for profile in (
        Profile("w8a16", "8-bit integer weights in groups", Scheme(8), gentler="none"),
        Profile(
            "fp8",
            "8-bit float weights and activations",
            Scheme(8, "float", quantizes_activations=True),
            gentler="w8a16",
        ),
        Profile(
            "fp8-block",
            "8-bit float weights in blocks of 128 by 128, and activations",
            Scheme(8, "float", quantizes_activations=True, block=(128, 128)),
            gentler="w8a16",
        ),
        Profile(
            "w8a8",
            "8-bit integer weights and activations",
            Scheme(8, quantizes_activations=True),
            gentler="w8a16",
        ),
        Profile("w4a16", "4-bit integer weights in groups", Scheme(4), gentler="w4a16-tuned"),
        Profile(
            "w4a16-tuned",
            "4-bit integer weights fitted on calibration text",
            Scheme(4, symmetric=False),
            calibrated=True,
            gentler="w8a16",
        ),
        Profile(
            "nvfp4a16",
            "4-bit float weights in groups of 16",
            Scheme(4, "float", block=(1, 16)),
            gentler="w4a16-tuned",
        ),
        Profile("none", "the weights as they are", None),
    )
}


def find_profile(name: str, group_size: int | None) -> Profile:
    if name not in PROFILES:
        raise Refused(f"There is no profile {name!r}. Choose one of {', '.join(PROFILES)}.")
    profile = PROFILES[name]
    if group_size is not None and not profile.grouped:
        groups = "groups of a fixed size" if profile.scheme and profile.scheme.block else "no groups"
        raise Refused(f"Profile {name} has {groups}. Leave the group size out.")
    if group_size is not None and group_size not in GROUP_SIZES:
        raise Refused(f"vLLM's kernels take no groups of {group_size}. Choose 128, 64 or 32.")
    return profile
