"""Count the tokens of one request."""

from typing import Any

from tryout.domain.usage import Counts

_MOST_TOKENS = 2**31  # a function's endpoint may state anything, and the sums must fit their columns


class Tally:
    __slots__ = ("_answers", "_chunks", "_usage")

    def __init__(self) -> None:
        self._answers = self._chunks = 0
        self._usage: Any = None

    def add(self, usage: Any, is_chunk: bool = False) -> None:
        """For an answer, or for each chunk of one. The last usage that is stated holds for them all."""
        self._answers = 1
        self._chunks += is_chunk
        self._usage = usage or self._usage

    @property
    def counts(self) -> Counts:
        """A stream that was left early, or that states no usage, counts a token for each chunk."""
        if not isinstance(self._usage, dict):
            return Counts(self._answers, 0, self._chunks)
        stated = (self._usage.get(name) for name in ("prompt_tokens", "completion_tokens"))
        return Counts(1, *(n if isinstance(n, int) and 0 < n < _MOST_TOKENS else 0 for n in stated))
