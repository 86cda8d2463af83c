"""The fit alone, by who has met whom, in CPU seconds."""

import argparse
import time
import tracemalloc

import numpy as np

from tests.old_registries import history
from tryout.domain.bradley_terry import Votes
from tryout.domain.combined_ratings import combine
from tryout.domain.ratings import Ratings, fit


def timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--shapes", nargs="+", default=["in turn", "returning", "any"])
    options = parser.parse_args()
    print("| Shape | Models | People's | Traced MiB | Combined |")
    for shape in options.shapes:
        for models in options.sizes:
            truth, tallies = history(models, chance := np.random.default_rng(0), shape)
            field, ones = np.arange(models) >= models - 10, np.ones(models)
            tracemalloc.start()
            peoples, alone = timed(fit, votes := Votes.tallied(models, tallies), field)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            judge = Ratings(
                1000 + truth + chance.normal(0, 50, models), 60 * ones, ones < 0, 100 * ones, ones
            )
            _, both = timed(combine, votes, judge, field, peoples)
            print(f"| {shape} | {models:,} | {alone:.2f} | {peak:.0f} | {both:.2f} |", flush=True)


if __name__ == "__main__":
    main()
