"""What the server has done since it started, counted as vLLM counts it."""

import time
from collections import Counter
from dataclasses import dataclass, field

from tryout_runtime.engine.jobs import Job
from tryout_runtime.engine.reply import Reply

MOST_ADAPTER_SETS = 1024


@dataclass
class Counts:
    """Each of a prompt's `n` replies is a request. Adapters' requests count with the base's."""

    prompt_tokens: int = 0
    generation_tokens: int = 0
    finished: Counter[str] = field(default_factory=Counter)  # by reason
    adapters_seen: dict[str, float] = field(default_factory=dict)  # names with commas between -> when last

    def add_output(self, job: Job, replies: list[Reply]) -> None:
        """`replies` have each just got a token. With none, the prompt was classified."""
        if job.position == len(job.prompt):
            self.prompt_tokens += len(job.prompt) * (len(replies) or 1)
        self.generation_tokens += len(replies)
        reasons = [reply.finish_reason for reply in replies] if replies else ["stop"]
        self.finished.update(filter(None, reasons))

    def note_adapters(self, jobs: list[Job]) -> None:
        names = ",".join(dict.fromkeys(job.adapter.name for job in jobs if job.adapter))
        self.adapters_seen.pop(names, None)
        self.adapters_seen[names] = time.time()
        if len(self.adapters_seen) > MOST_ADAPTER_SETS:
            del self.adapters_seen[next(iter(self.adapters_seen))]
