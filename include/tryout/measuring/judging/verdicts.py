"""Get a judge's verdicts on pairs of replies, in both orders, within a budget and without paying twice."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tryout.clients.inference import Http, new_http
from tryout.domain.errors import InferenceError, PermanentError, TransientError
from tryout.domain.judging import Choice
from tryout.domain.replies import Message
from tryout.domain.thinking import NoAnswerError
from tryout.measuring.judges import ModelJudge, TooLongError
from tryout.measuring.judging.question import choice_in, question_about
from tryout.registry import judge_votes, judgings
from tryout.registry.database import Registry
from tryout.registry.judgings import Turn

Verdicts = tuple[Choice | None, Choice | None]  # with the left reply first, and with the right one

_FEWEST_TOKENS = 16
_BEFORE_GIVING_UP = 20


@dataclass(frozen=True)
class Match:
    judge_key: str
    prompt: Sequence[Message]
    left: str
    right: str

    @cached_property
    def questions(self) -> dict[str, list[Message]]:
        """One for each order, by a digest of all that the judge sees. Identical replies need none."""
        left, right = self.left.strip(), self.right.strip()
        orders = [] if left == right else [(left, right), (right, left)]
        questions = [question_about(self.prompt, *order) for order in orders]
        return {_digest(self.judge_key, *(turn.content for turn in turns)): turns for turns in questions}


@dataclass
class Asking:
    registry: Registry
    judge: ModelJudge
    turn: Turn
    concurrency: int
    spent: int = 0  # in this try, with the calls that failed
    _failed: list[str] = field(default_factory=list)
    _unread: list[str] = field(default_factory=list)
    _unkept: dict[str, Choice] = field(default_factory=dict)
    _keeping: asyncio.Lock = field(init=False)

    @property
    def calls_left(self) -> int:
        return self.turn.calls_left - self.spent

    def stored(self, matches: Sequence[Match]) -> dict[str, Choice]:
        keys = {key for match in matches for key in match.questions}
        undecided = {self._place_of(key, "none"): key for key in keys}
        found = judge_votes.verdicts(self.registry, keys | undecided.keys())
        # A verdict outranks the want of one.
        return {key: found[place] for place, key in undecided.items() if place in found} | found

    def _place_of(self, key: str, choice: str) -> str:
        """A want of a verdict holds only for these limits, as the judge may give one with more room."""
        return _digest(key, ascii(self.judge.limits)) if choice == "none" else key

    def decide(self, matches: Sequence[Match], most_calls: int) -> list[Verdicts | None]:
        """For as many from the start as can be paid for. None stands for a call that failed."""
        known = self.stored(matches)
        jobs: dict[frozenset[str], Match] = {}
        affordable, most_calls = [], min(most_calls, self.calls_left)
        for match in matches:
            keys = frozenset(match.questions)
            if keys not in jobs and _verdicts_of(match, known) is None:
                if (most_calls := most_calls - len(keys - known.keys())) < 0:
                    break  # taking only the free ones from here on would favour ties
                jobs[keys] = match
            affordable.append(match)
        asyncio.run(self._ask_all(list(jobs.values()), known))
        return [_verdicts_of(match, known) for match in affordable]

    def check_on_judge(self, fewest_calls: int = 1) -> None:
        """Stop, if most calls so far have given nothing."""
        name, calls = self.judge.submission_id, self.spent
        if len(self._failed) >= fewest_calls and len(self._failed) > calls / 2:
            raise TransientError(
                f"{len(self._failed)} of {calls} calls to the judge {name} failed. "
                f"The last: {self._failed[-1]}"
            )
        if len(self._unread) >= _BEFORE_GIVING_UP and len(self._unread) > calls * 0.8:
            raise PermanentError(
                f"The judge {name} gave no verdict in {len(self._unread)} of {calls} calls, so no more are "
                f"made. Name a stronger judge. The last: {self._unread[-1]}"
            )

    async def _ask_all(self, matches: list[Match], known: dict[str, Choice]) -> None:
        waiting, troubles = iter(matches), list[Exception]()
        self._keeping = asyncio.Lock()  # a lock belongs to one loop

        async def work(http: Http) -> None:
            """Trouble stops the others only between calls, so that what they have asked for is kept."""
            try:
                while not troubles and (match := next(waiting, None)):
                    await self._ask_both(http, match, known)
                    self.check_on_judge(_BEFORE_GIVING_UP)
            except Exception as error:
                troubles.append(error)

        async with new_http() as http:
            await asyncio.gather(*(work(http) for _ in range(self.concurrency)))
        if troubles:
            raise troubles[0]

    async def _ask_both(self, http: Http, match: Match, known: dict[str, Choice]) -> None:
        for key, question in match.questions.items():
            if key not in known:
                if (choice := await self._ask(http, question)) is None:
                    return
                await self._keep(self._place_of(key, choice), choice)
                known[key] = choice
            if known[key] == "none":
                return

    async def _keep(self, key: str, choice: Choice) -> None:
        """Those that arrive during one write share the next, which spares the registry's other writers."""
        self._unkept[key] = choice
        async with self._keeping:
            if key in self._unkept:
                choices, self._unkept = self._unkept, {}
                await asyncio.to_thread(judgings.keep_verdicts, self.registry, self.turn, choices)

    async def _ask(self, http: Http, question: Sequence[Message]) -> Choice | None:
        choice: Choice | None = "none"
        try:
            # Its submission's own limit, which has room for thinking if it needs that.
            answer = await self.judge.answer(
                http, question, max(self.judge.target.output_tokens, _FEWEST_TOKENS)
            )
            if (choice := choice_in(answer.text, answer.finish_reason == "length")) == "none":
                self._unread.append(f"it answered {answer.text!r:.80}")
        except (TooLongError, NoAnswerError) as error:
            self._unread.append(str(error))
        except InferenceError as error:
            self._failed.append(str(error))
            choice = None
        self.spent += 1
        return choice


def _verdicts_of(match: Match, known: dict[str, Choice]) -> Verdicts | None:
    if not match.questions:
        return None, None
    left_first, right_first = map(known.get, match.questions)
    if "none" in (left_first, right_first):
        return "none", "none"
    return (left_first, right_first) if left_first and right_first else None


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:32]
