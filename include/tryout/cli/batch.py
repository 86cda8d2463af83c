"""Submit several sources, and follow them together. What fails stops no other."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tryout.cli.output import progress
from tryout.cli.sources import submission_type
from tryout.cli.sweeps import Source, model_files
from tryout.clients.polling import Goal, require_goal, wait_for_goal
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.errors import QueueFullError, RateLimitError, TimeIsUpError, TryoutError
from tryout.domain.lifecycle import Status
from tryout.domain.record import Record

# Each unfinished one is read in every round, so many make it longer, and stay within the rate limit.
_ROUND_SECONDS, _SECONDS_EACH = 1.0, 0.2


@dataclass
class Entry:
    source: Source
    record: Record | None = None
    error: str | None = None
    is_over: bool = False


class Batch:
    def __init__(
        self,
        api: TryoutApi,
        sources: Sequence[Source],
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self.api, self._key, self._timeout = api, idempotency_key, timeout
        self.entries = [Entry(source, error=source.error, is_over=bool(source.error)) for source in sources]
        self.show: Callable[[], None] = lambda: None
        self._next_round = 0.0

    def submit(self) -> None:
        for entry in self.entries:
            if entry.is_over:
                continue
            try:
                entry.record = self._submit(entry.source)
            except TimeIsUpError:
                raise
            except (TryoutError, OSError) as error:
                entry.error, entry.is_over = str(error), True
            self.show()

    def follow(self, goal: Goal) -> None:
        for dag_id in {record.dag_id for record in self._pending()}:
            if self.api.is_paused(dag_id):
                progress(f"{dag_id} is paused. This waits until someone unpauses it in Airflow.")
        self._start_the_clock()
        while self._pending():  # `reconcile` fails one whose run has died
            self._wait_a_round()
        for entry in self.entries:
            if entry.record is None:
                continue
            try:
                entry.record = wait_for_goal(self.api, entry.record, goal, show_evaluations=self._look)
                require_goal(entry.record, goal)
            except TimeIsUpError:
                raise
            except TryoutError as error:
                entry.error = str(error)
            entry.is_over = True
            self._look()

    def _submit(self, source: Source) -> Record:
        fields, has_said = source.fields, False
        if source.folder:
            from tryout.cli.local_models import upload_folder

            with model_files(source.folder, source.run_folder) as files:
                fields = fields | {"model_repo": upload_folder(self.api, fields, files, source.label)}
        key = (
            self._key
            and f"{self._key}/{hashlib.sha256(source.label.encode(errors='replace')).hexdigest()[:16]}"
        )
        while True:
            try:
                return self.api.submit(fields, submission_type(fields), key)
            except RateLimitError as error:
                time.sleep(error.retry_after)
            except QueueFullError:
                if not has_said:
                    progress(f"The queue is full, so {source.label} waits here. Leave this command running.")
                has_said = True
                self._start_the_clock()
                self._wait_a_round()

    def _start_the_clock(self) -> None:
        """At the first wait, so that the limit cannot cut short what could be submitted at once."""
        if self._timeout is not None:
            self.api.give_up_after(self._timeout)
            self._timeout = None

    def _pending(self) -> list[Record]:
        records = (entry.record for entry in self.entries)
        return [record for record in records if record and record.status == Status.PENDING]

    def _wait_a_round(self) -> None:
        time.sleep(max(self._next_round - time.monotonic(), 0))
        self._look()

    def _look(self, _evaluations: object = None) -> None:
        if time.monotonic() >= self._next_round:
            followed = [(one, one.record) for one in self.entries if one.record and not one.is_over]
            for entry, record in followed:
                entry.record = self.api.record(record.submission_id)
            self._next_round = time.monotonic() + max(_ROUND_SECONDS, _SECONDS_EACH * len(followed))
        self.show()
