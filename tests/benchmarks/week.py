"""A simulated week of the product's own queue and sleep rules: `python -m tests.benchmarks.week`.

Only the clock, the engines and the callers are made up. Their durations are assumed, and not measured.
"""

import random
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from tryout.domain.capacity import Lease, line_up
from tryout.domain.sleep import Holder, choose_sleepers, count_quick_returns
from tryout.settings import Settings
from tryout.workflows.draining import SLEEPERS_QUIET_TIME

GPUS, FINE_TUNES, STEP = 4, 20, 2  # the triggerer takes a step every 2 s
MINUTE, HOUR, DAY = 60, 3600, 86400
START = datetime(2027, 1, 1, tzinfo=UTC)

# Seconds, drawn evenly from each range, for a 7B model.
LOADING = (3 * MINUTE, 6 * MINUTE)  # the download, vLLM's start and the stress check
SAFETY, SUITE, PROFILE = (MINUTE, 3 * MINUTE), (3 * MINUTE, 10 * MINUTE), (4 * MINUTE, 10 * MINUTE)
REPLY, READING = (2, 8), (10, 50)  # a person's chat
DELETION = 10
APP_BY_DAY, APP_BY_NIGHT = 2, 0.2  # requests a second, on average


@dataclass
class Model:
    name: str
    owner: str
    is_fixed: bool = False
    work: deque = field(default_factory=deque)  # the seconds of each measurement to come
    lease: Lease | None = None
    state: str = "asleep"
    until: float = 0  # when it has loaded, finished its present work, or been deleted
    deployed_at: float = 0
    used_at: float = 0
    slept_at: float | None = None
    sleeps: list = field(default_factory=list)
    messages: int = 0  # that a person has yet to send
    next_message: float = 0
    requested_at: float = 0
    was_only_measured: bool = False


def at(seconds):
    return START + timedelta(seconds=seconds)


def plan(chance, models):
    """A sweep on Friday evening, and a new suite for all on Wednesday. Six chats a working day."""
    events = []
    for number, model in enumerate(models):
        first = [chance.uniform(*span) for span in (SAFETY, SUITE, PROFILE)]
        events.append((18 * HOUR + number // 2 * 3 * MINUTE, model, first, 0))  # two quantizers
        events.append((5 * DAY + 10 * HOUR, model, [chance.uniform(*SUITE)], 0))
    for day in range(3, 7):
        for _ in range(6):
            when = day * DAY + chance.uniform(9, 17) * HOUR
            events.append((when, chance.choice(models), [], chance.randint(3, 12)))
    return deque(sorted(events, key=lambda event: event[0]))


class Week:
    def __init__(self, idle_seconds, seed):
        self.chance, self.ids, self.last_served = random.Random(seed), count(1), {}
        self.limits = Settings(gpu_capacity=GPUS, idle_seconds=idle_seconds).limits
        self.models = [Model(f"tune-{n}", f"author-{n % 2}") for n in range(FINE_TUNES)]
        self.events = plan(self.chance, self.models)
        self.app = Model("prod", "app", True, lease=Lease(0, "app", 1, is_fixed=True), state="deployed")
        self.spent, self.sleeps = Counter(), 0

    def run(self):
        now = 0
        while now < 7 * DAY:
            self.arrive(now)
            for model in self.models:
                self.advance(model, now)
            if self.in_state("waiting"):
                self.decide(now)
            if self.in_state("waiting"):
                self.account(now)
            is_still = all(
                m.state == "asleep" or (m.state == "deployed" and not (m.work or m.messages or m.until > now))
                for m in self.models
            )
            now = max(now + STEP, (self.events[0][0] if self.events else 7 * DAY) * is_still)
        return self

    def in_state(self, *states):
        return [model for model in (self.app, *self.models) if model.state in states]

    def arrive(self, now):
        while self.events and self.events[0][0] <= now:
            _, model, work, messages = self.events.popleft()
            model.was_only_measured &= not (work and model.state == "deployed")
            model.work += work
            model.messages += messages

    def advance(self, model, now):
        if model.until > now:
            return
        if model.state == "leaving":
            model.state = "asleep"
        if model.state == "asleep" and (model.work or model.messages):
            model.state, model.lease = "waiting", Lease(next(self.ids), model.owner, 1)
            model.was_only_measured = not model.messages
            if model.slept_at is not None:
                model.sleeps.append(timedelta(seconds=now - model.slept_at))
        elif model.state == "loading":
            model.state, model.deployed_at, model.used_at = "deployed", now, now
        if model.state == "deployed" and model.work:
            model.until = model.used_at = now + model.work.popleft()
        elif model.state == "deployed" and model.messages and model.next_message <= now:
            model.until = model.used_at = model.requested_at = now + self.chance.uniform(*REPLY)
            model.messages, model.next_message = (
                model.messages - 1,
                model.until + self.chance.uniform(*READING),
            )

    def decide(self, now):
        """The product's part."""
        waiting = {model.lease: model for model in self.in_state("waiting")}
        held = [model.lease for model in self.in_state("loading", "deployed", "leaving")]
        for lease in line_up(list(waiting), held, self.last_served, self.limits).grantable():
            model, self.last_served[lease.owner] = waiting.pop(lease), now
            model.state, model.until = "loading", now + self.chance.uniform(*LOADING)
            held.append(lease)
        holders = {self.holder(model, now): model for model in self.in_state("deployed")}
        for holder in choose_sleepers(
            list(holders), list(waiting), held, self.last_served, self.limits, at(now)
        ):
            model, self.sleeps = holders[holder], self.sleeps + 1
            model.state, model.slept_at = "leaving", now
            model.until = now + SLEEPERS_QUIET_TIME.total_seconds() + DELETION
            model.lease = Lease(model.lease.id, model.owner, 1, is_leaving=True)

    def holder(self, model, now):
        # A measurement's last requests show only at the next reading of the engine.
        return Holder(
            model.name,
            model.lease,
            at(model.deployed_at),
            at(model.used_at + STEP),
            in_flight=model.until > now,
            has_work=bool(model.work),
            has_callers=not model.was_only_measured or at(model.requested_at) + self.limits.idle > at(now),
            quick_returns=count_quick_returns(model.sleeps, self.limits.idle),
        )

    def account(self, now):
        """What each GPU does in this step, during which someone waits."""
        holders = self.in_state("loading", "deployed", "leaving")
        self.spent["free"] += STEP * (GPUS - len(holders))
        for model in holders:
            if model is self.app:
                rate = APP_BY_DAY if 8 <= now % DAY / HOUR < 20 else APP_BY_NIGHT
                is_working = self.chance.expovariate(rate) < sum(REPLY) / 2
                self.spent["working" if is_working else "between the app's requests"] += STEP
            elif model.state == "deployed":
                self.spent["working" if model.until > now else "unused"] += STEP
            else:
                self.spent[model.state] += STEP

    def share(self, *uses):
        return sum(self.spent[use] for use in uses) / self.spent.total()

    @property
    def idle_share(self):
        """Free, being given back, or held by a model that could sleep and has no request running."""
        return self.share("free", "leaving", "unused")

    @property
    def is_all_done(self):
        return not any(model.work or model.messages for model in self.models)


def main():
    print("Ten weeks for each row.")
    print("idle seconds  idle, mean  worst  the app's gaps  loading  hours of waiting  sleeps")
    for idle_seconds in (None, 5, 30, 120):
        weeks = [Week(idle_seconds, seed).run() for seed in range(10)]
        shares = [week.idle_share for week in weeks]
        gaps, loading = (
            sum(w.share(use) for w in weeks) / 10 for use in ("between the app's requests", "loading")
        )
        hours, sleeps = (
            sum(w.spent.total() for w in weeks) / GPUS / HOUR / 10,
            sum(w.sleeps for w in weeks) / 10,
        )
        print(
            f"{idle_seconds or 'default':>12}{sum(shares) / 10:12.1%}{max(shares):7.1%}"
            f"{gaps:16.1%}{loading:9.1%}"
            f"{hours:18.1f}{sleeps:8.0f}"
        )


if __name__ == "__main__":
    main()
