"""The work that one prompt asks for: replies to generate, or a classifier's scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tryout_runtime.engine.likelihood import Likelihood, likelihood_of
from tryout_runtime.engine.reply import Delta, Reply
from tryout_runtime.model.adapter import Adapter
from tryout_runtime.model.interface import Logits, Segment


@dataclass(frozen=True)
class Scores:
    index: int
    logits: Logits


@dataclass(frozen=True)
class Done:
    error: Exception | None = None


Event = Delta | Scores | Done


@dataclass(eq=False)
class Job:
    """A prompt with no replies is classified. After `submit`, other threads touch only `abandoned`."""

    index: int
    prompt: list[int]
    emit: Callable[[Event], object]
    replies: list[Reply] = field(default_factory=list)  # the unfinished ones
    stream: bool = False
    abandoned: bool = False
    cache: Any = None
    position: int = 0
    scores_prompt: bool = False
    adapter: Adapter | None = None

    @property
    def width(self) -> int:
        return len(self.replies) or 1

    @property
    def prompt_left(self) -> int:
        return max(0, len(self.prompt) - self.position)

    def next_segment(self, prompt_budget: int) -> Segment:
        start = self.position
        if not self.prompt_left:
            self.position += 1
            tokens = [reply.tokens[-1] for reply in self.replies]
            replies = [reply.index for reply in self.replies]
            return Segment(self.cache, tokens, start, replies=replies, adapter=self.adapter)
        self.position += min(self.prompt_left, prompt_budget)
        tokens = self.prompt[start : self.position]
        return Segment(
            self.cache,
            tokens,
            start,
            ends_prompt=not self.prompt_left,
            scored=self.scores_prompt,
            adapter=self.adapter,
        )

    def accept(self, logits: Logits) -> None:
        """Take a row of logits for each reply, or the prompt's one row, which they all start from."""
        if self.scores_prompt and self.position <= len(self.prompt):
            self.score_prompt(logits)
            if self.prompt_left:
                return
            logits = logits[-1:]
        if not self.replies:
            self.emit(Scores(self.index, logits[0]))
        for row, reply in enumerate(self.replies):
            reply.advance(logits[row % len(logits)])
            if self.stream or reply.finish_reason:
                self.emit(reply.report())
        self.replies = [reply for reply in self.replies if not reply.finish_reason]

    def score_prompt(self, logits: Logits) -> None:
        """Each row of a piece foretells the token after it."""
        start, rivals = self.position - len(logits), self.replies[0].sampling.rivals or 0
        likelihoods = [] if start else [Likelihood(self.prompt[0])]
        for row, token in enumerate(self.prompt[start + 1 : self.position + 1]):
            likelihoods.append(likelihood_of(token, logits[row], rivals))
        for reply in self.replies:
            reply.unreported += likelihoods
