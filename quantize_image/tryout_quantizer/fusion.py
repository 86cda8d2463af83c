"""The matrices that vLLM stacks into one when it loads a model, and what that asks of their scales."""

from collections.abc import Iterable

from tryout_quantizer.intake.shapes import Weight
from tryout_quantizer.profiles import Scheme

# In vLLM's order. A stack is there if its first two are, and then takes those of the others that it finds.
STACKS = (
    ("q_proj", "k_proj", "v_proj", "g_proj"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
)
_GATED_DELTA_NET = "linear_attn"  # elsewhere, an attention's g_proj stays apart


def fused_groups(names: Iterable[str]) -> list[list[str]]:
    """Each of these weights' names in one group. A matrix that stays apart is a group of one."""
    left, groups = dict.fromkeys(names), []
    for name in list(left):
        parent, _, module = name.removesuffix(".weight").rpartition(".")
        for stack in (stack for stack in STACKS if stack[0] == module):
            modules = [one for one in stack if one != "g_proj" or parent.endswith(_GATED_DELTA_NET)]
            members = [f"{parent}.{one}.weight" for one in modules]
            if members[1] in left:
                groups.append([member for member in members if member in left])
    stacked = {name for group in groups for name in group}
    return groups + [[name] for name in left if name not in stacked]


def objection_to_edges(scheme: Scheme | None, weights: list[Weight]) -> str | None:
    """vLLM takes a partial block only in the last rows of a fused matrix, or of one that stays apart."""
    if scheme is None or (side := scheme.scale_rows) == 1:
        return None
    shapes = {weight.name: weight.source.shape for weight in weights if weight.quantizable}
    for group in fused_groups(shapes):
        for name in group:
            rows, columns = shapes[name]
            is_both = name.endswith(".gate_up_proj.weight")  # saved as one, and checked by the half
            upper_rows = rows // 2 if is_both else rows if name != group[-1] else 0
            if upper_rows % side or columns % side:
                return (
                    f"vLLM cannot serve this model in fp8-block, since the shape of {name}, "
                    f"{[rows, columns]}, does not divide into blocks of {side}. Choose fp8."
                )
    return None
