"""The evaluation's row in the table of kinds."""

from tryout.domain.evaluation_records import EVALUATE_DAG, EVALUATION
from tryout.domain.measurement import MeasurementKind

EVALUATION_KIND = MeasurementKind(
    EVALUATION,
    EVALUATE_DAG,
    "answering its suites",
    lambda _: {},  # a run may score several suites, so each score is kept with its own evaluation
    is_wanted=lambda record: bool(record.suites or EVALUATION in record.other_measurements),
)
