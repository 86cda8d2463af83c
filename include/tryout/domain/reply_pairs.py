"""Two models' replies, item by item, with the differences first."""

from tryout.domain.evaluation import Outcomes
from tryout.domain.suites import Outcome


def order_of(left: Outcomes, right: Outcomes) -> list[int]:
    """What only one passed, then what only one was scored on, then open-ended items, then the rest."""

    def place(number: int) -> int:
        if left[number] != right[number]:
            return 0 if left[number].is_scored and right[number].is_scored else 1
        return {Outcome.OPEN: 2, Outcome.PASSED: 4}.get(left[number], 3)

    return sorted(range(len(left)), key=place)
