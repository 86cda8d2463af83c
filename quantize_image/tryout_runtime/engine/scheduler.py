"""Continuous batching: one thread runs the model, and requests join and leave between its steps."""

import logging
import threading
from collections import deque

import numpy as np

from tryout_runtime.engine.counts import Counts
from tryout_runtime.engine.jobs import Done, Job
from tryout_runtime.errors import RequestError
from tryout_runtime.model.cores import CoreShare
from tryout_runtime.model.interface import Model, Segment

log = logging.getLogger(__name__)

# Long prompts are read in pieces, so that running replies keep flowing and a client's leaving is noticed.
PROMPT_TOKENS_PER_STEP = 256


class Scheduler:
    def __init__(
        self, model: Model, cores: CoreShare, *, max_running: int, max_held: int, max_adapters: int = 0
    ) -> None:
        self.model, self.cores = model, cores
        self.max_running, self.max_held = max_running, max_held
        self.max_adapters = max_adapters  # in one batch
        self.counts = Counts()
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self.changed = threading.Condition()  # guards both lists, and the counts
        threading.Thread(target=self.run, name="scheduler", daemon=True).start()

    def submit(self, jobs: list[Job]) -> None:
        """Queue all of a request's jobs, or none."""
        with self.changed:
            if len(self.running) + len(self.waiting) + len(jobs) > self.max_held:
                raise RequestError(
                    f"The queue of {self.max_held} prompts is full. Try again later.", status=429
                )
            self.waiting.extend(jobs)
            self.changed.notify()

    def abandon(self, jobs: list[Job]) -> None:
        with self.changed:
            for job in jobs:
                job.abandoned = True
            self.waiting = deque(job for job in self.waiting if not job.abandoned)

    def cancel_all(self, error: Exception) -> None:
        with self.changed:
            jobs = [*self.running, *self.waiting]
            self.abandon(jobs)
        for job in jobs:
            job.emit(Done(error))

    def run(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.waiting or self.running)
                batch = self.plan()
            if batch:
                self.step(batch)
            del batch  # an idle server holds no caches

    def plan(self) -> dict[Job, Segment]:
        """Every running reply gets a token; prompts share the budget in order of arrival."""
        self.running = [job for job in self.running if not job.abandoned]
        room = self.max_running - sum(job.width for job in self.running)
        backlog = sum(job.prompt_left for job in self.running)
        adapters, passed_over = {job.adapter for job in self.running if job.adapter}, []
        while self.waiting and self.waiting[0].width <= room and backlog < PROMPT_TOKENS_PER_STEP:
            job = self.waiting.popleft()
            if job.adapter:
                # As in vLLM, it waits for a slot, and those behind it do not wait with it.
                if job.adapter not in adapters and len(adapters) >= self.max_adapters:
                    passed_over.append(job)
                    continue
                adapters.add(job.adapter)
            job.cache = self.model.new_cache()
            self.running.append(job)
            room -= job.width
            backlog += job.prompt_left
        self.waiting.extendleft(reversed(passed_over))
        if self.max_adapters:
            self.counts.note_adapters([*self.running, *self.waiting])
        batch, budget = {}, PROMPT_TOKENS_PER_STEP
        for job in self.running:
            share = min(job.prompt_left, budget)
            batch[job] = job.next_segment(share)
            budget -= share
        return batch

    def step(self, batch: dict[Job, Segment]) -> None:
        try:
            self.cores.review()
            logits = self.model.forward(list(batch.values()))
        except Exception as error:
            log.exception("A forward pass failed")
            for job in batch:
                self.finish(job, error)
            return
        for job, segment in batch.items():
            if not segment.outputs:
                continue
            own, logits = logits[: segment.outputs], logits[segment.outputs :]
            try:
                if not np.isfinite(own.max(axis=1)).all():
                    raise FloatingPointError("the model's output holds NaN or infinity")
                replies = job.replies
                job.accept(own)
            except Exception as error:
                log.exception("A request failed")
                self.finish(job, error)
            else:
                if not job.prompt_left:
                    with self.changed:
                        self.counts.add_output(job, replies)
                if not job.replies:
                    self.finish(job)

    def finish(self, job: Job, error: Exception | None = None) -> None:
        with self.changed:
            self.running.remove(job)
        job.cache = None
        job.emit(Done(error))
