"""Fit a profile to a model, or refuse the pair."""

from dataclasses import replace

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.decoder import Decoder
from tryout_quantizer.intake.shapes import Weight
from tryout_quantizer.profiles import GROUP_SIZES, Profile, Scheme


def fit_scheme(
    profile: Profile, group_size: int | None, decoder: Decoder | None, weights: list[Weight]
) -> Scheme | None:
    scheme = profile.scheme
    if scheme is None:
        return None
    experts = any(weight.quantizable and ".experts." in weight.name for weight in weights)
    if experts and scheme.quantizes_activations and scheme.number == "int":
        raise Refused("transformers cannot load a mixture of experts in w8a8. Choose fp8 or w8a16.")
    if experts and scheme.block:
        # It takes the scales of FP8 experts for one a row, and silently leaves out NVFP4's global scale.
        others = "w4a16 or w4a16-tuned" if scheme.nvfp4 else "fp8"
        raise Refused(f"transformers cannot load a mixture of experts in {profile.name}. Choose {others}.")
    if decoder and decoder.head_dim % 8:
        raise Refused(
            f"Attention heads of width {decoder.head_dim} fit no quantized kernel. Choose profile none."
        )
    matrices = [weight for weight in weights if weight.quantizable]
    for weight in matrices:
        if any(side % 16 for side in weight.source.shape):
            raise Refused(
                f"{weight.name} has the shape {list(weight.source.shape)}, and quantized kernels need "
                "multiples of 16. Choose profile none."
            )
    if scheme.block and any(weight.source.shape[1] % scheme.block[1] for weight in matrices):
        # Activations are rounded in groups as wide as a block, and transformers fails on a narrower one.
        return replace(scheme, quantizes_activations=False)
    if not profile.grouped:
        return scheme
    # Loaders drop the zero points of experts.
    symmetric = scheme.symmetric or experts
    return replace(scheme, group_size=_fit_groups(group_size, matrices), symmetric=symmetric)


def _fit_groups(wanted: int | None, matrices: list[Weight]) -> int:
    """One size for all, since vLLM fuses q, k and v, and gate and up, into single matrices."""
    widths = {weight.source.shape[1]: weight.name for weight in matrices}
    fitting = [size for size in GROUP_SIZES if all(width % size == 0 for width in widths)]
    if fitting and wanted in (None, *fitting):
        return wanted or fitting[0]
    size = wanted or GROUP_SIZES[-1]
    width = next(width for width in widths if width % size)
    remedy = f"Choose a group size of {fitting[0]}" if fitting else "Choose fp8, which has no groups"
    raise Refused(
        f"{widths[width]} has {width} columns, which do not divide into groups of {size}. {remedy}."
    )


def serving_notes(scheme: Scheme | None, weights: list[Weight]) -> tuple[str, ...]:
    shapes = {weight.source.shape for weight in weights if weight.quantizable}
    if scheme and scheme.packed and any(rows % 64 or columns % 128 for rows, columns in shapes):
        return (
            "Some widths are not multiples of 128, the tile of vLLM's Marlin kernels. "
            "Recent vLLM releases pad them; older ones need another kernel.",
        )
    return ()
