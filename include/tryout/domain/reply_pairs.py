"""Two models' replies, item by item, with the differences first."""

from collections.abc import Mapping, Sequence

from tryout.domain.evaluation import Outcomes
from tryout.domain.suites import Answer, Item, Outcome, ReplyPair, Side


def order_of(left: Outcomes, right: Outcomes) -> list[int]:
    """What only one passed, then what only one was scored on, then open-ended items, then the rest."""

    def place(number: int) -> int:
        if left[number] != right[number]:
            return 0 if left[number].is_scored and right[number].is_scored else 1
        return {Outcome.OPEN: 2, Outcome.PASSED: 4}.get(left[number], 3)

    return sorted(range(len(left)), key=place)


def pairs_of(
    items: Sequence[Item],
    left_answers: Mapping[int, Answer],
    left_outcomes: Outcomes,
    right_answers: Mapping[int, Answer],
    right_outcomes: Outcomes,
) -> list[ReplyPair]:
    def side(number: int, answers: Mapping[int, Answer], outcomes: Outcomes) -> Side:
        answer = answers.get(number) or Answer(item=number, ending="error", error="it was not asked")
        return Side(answer=answer, outcome=outcomes[number])

    return [
        ReplyPair(
            number=number,
            item=items[number],
            left=side(number, left_answers, left_outcomes),
            right=side(number, right_answers, right_outcomes),
        )
        for number in order_of(left_outcomes, right_outcomes)
    ]
