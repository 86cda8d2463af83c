"""The kinds of measurement. A new one is a folder here, a DAG, and a row in this table.

Every layer reads the table, so it and each folder's `kind.py` import nothing but `domain`.
"""

from tryout.domain.errors import FieldProblem, InvalidFieldsError
from tryout.domain.measurement import MeasurementKind
from tryout.measuring.evaluation.kind import EVALUATION_KIND
from tryout.measuring.profile.kind import PROFILE
from tryout.measuring.safety.kind import SAFETY

# In the order in which they are started and shown. The profile is last, as it may wait for the others.
KINDS: list[MeasurementKind] = [
    EVALUATION_KIND,
    SAFETY,
    PROFILE,
]


def named(name: str) -> MeasurementKind:
    for kind in KINDS:
        if kind.name == name:
            return kind
    known = ", ".join(kind.name for kind in KINDS)
    raise InvalidFieldsError([FieldProblem(field="kind", message=f"Input should be one of {known}")])


def applying_to(submission_type: str, is_reward_model: bool = False) -> list[str]:
    return [kind.name for kind in KINDS if kind.applies_to(submission_type, is_reward_model)]
