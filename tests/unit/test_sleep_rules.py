from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.benchmarks.week import Week
from tryout.domain.capacity import Lease, Limits
from tryout.domain.sleep import Holder, choose_sleepers, choose_to_bench, count_quick_returns
from tryout.settings import Settings

NOW, MINUTE = datetime(2027, 1, 1, tzinfo=UTC), timedelta(minutes=1)


def holder(number, unused_minutes, owner="a", gpus=1, is_fixed=False, **fields):
    since = NOW - unused_minutes * MINUTE
    return Holder(str(number), Lease(number, owner, gpus, is_fixed=is_fixed), since, since, **fields)


def sleepers(holders, *waiting, **limits):
    gpus = sum(one.lease.gpus for one in holders)
    limits = replace(Limits(gpus, gpus, idle=MINUTE), **limits)
    chosen = choose_sleepers(holders, waiting, [one.lease for one in holders], {}, limits, NOW)
    return [int(one.submission_id) for one in chosen]


def test_those_unused_longest_sleep_and_only_as_many_as_wait():
    holders = [holder(1, 5), holder(2, 9), holder(3, 7)]
    assert sleepers(holders) == sleepers(holders, Lease(8, "b", 1, is_twin=True)) == []
    assert sleepers(holders, Lease(8, "b", 1)) == [2]
    assert sleepers(holders, Lease(8, "b", 1), Lease(9, "b", 1)) == [2, 3]
    assert sleepers(holders, Lease(8, "b", 1), idle=None) == []


@pytest.mark.parametrize(
    "kept",
    [holder(1, 0.9), holder(1, 9, is_fixed=True), holder(1, 9, in_flight=True), holder(1, 9, has_work=True)],
)
def test_one_that_is_used_kept_or_measured_does_not(kept):
    assert sleepers([kept, holder(2, 2)], Lease(8, "b", 1), Lease(9, "b", 1)) == [2]


def test_nobody_sleeps_in_vain():
    assert sleepers([holder(1, 9), holder(2, 0)], Lease(8, "b", 2)) == []
    assert sleepers([holder(1, 9), holder(2, 5, gpus=2)], Lease(8, "b", 2)) == [2]


def test_an_owner_at_their_share_gives_up_a_model_of_their_own():
    holders = [holder(1, 9, "other"), holder(2, 5, "a")]
    assert sleepers(holders, Lease(8, "a", 1), gpus=4, owner_share=1) == [2]


def test_by_default_one_with_no_callers_goes_sooner_and_a_set_time_holds_for_all():
    holders, waiting = (
        [holder(1, 0.9), holder(2, 0.5, has_callers=False)],
        [Lease(8, "b", 1), Lease(9, "b", 1)],
    )
    assert sleepers(holders, *waiting, **vars(Settings(gpu_capacity=2).limits)) == [2]
    assert sleepers(holders, *waiting, **vars(Settings(gpu_capacity=2, idle_seconds=45).limits)) == [1]


def test_two_that_keep_asking_for_one_gpu_change_places_ever_more_slowly():
    sleeps, stays = [], []
    for _ in range(5):
        returns = count_quick_returns(sleeps, MINUTE)
        stay = next(m for m in range(99) if sleepers([holder(1, m, quick_returns=returns)], Lease(8, "b", 1)))
        stays.append(stay)
        sleeps.append(timedelta(seconds=5))
    assert stays == [1, 2, 4, 8, 16]
    assert count_quick_returns([*sleeps, 60 * MINUTE], MINUTE) == 0


def test_one_at_a_time_sits_out_once_its_turn_is_over():
    holders, turn = [holder(1, 40, is_fixed=True), holder(2, 30), holder(3, 20), holder(4, 5)], 15 * MINUTE
    assert choose_to_bench(holders, {}, turn, NOW) is holders[1]
    assert choose_to_bench(holders, {"2": NOW + MINUTE}, turn, NOW) is None
    assert choose_to_bench(holders, {"2": NOW - MINUTE}, turn, NOW) is holders[2], "2 has users of its own"
    assert choose_to_bench(holders[1:3], {}, turn, NOW) is None, "a battle takes two"


def test_in_a_simulated_week_gpus_are_idle_for_under_a_twentieth_of_the_waiting():
    weeks = [Week(idle_seconds=None, seed=seed).run() for seed in range(4)]
    assert all(week.is_all_done and week.sleeps >= 32 for week in weeks)
    assert 0 < sum(week.idle_share for week in weeks) / 4 < 0.05
