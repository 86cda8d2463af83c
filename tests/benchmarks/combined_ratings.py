"""How near a few people's votes come to the ratings from all of them, alone and with each judge.

The file has the columns model_a, model_b, people, gpt_4 and gpt_3_5. The other judges are made from those.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from tryout.domain.combined_ratings import combine
from tryout.domain.judge_ratings import JudgeFit, Votes
from tryout.domain.ratings import fit

SHARES = {"model_a": 1.0, "model_b": 0.0}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("votes", type=Path)
    parser.add_argument("--people", type=int, default=1000, help="people's votes in a draw")
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    with options.votes.open() as file:
        rows = list(csv.DictReader(file))
    names, sides = np.unique([[row["model_a"], row["model_b"]] for row in rows], return_inverse=True)
    left, right = sides.reshape(-1, 2).T
    people, gpt_4, gpt_3_5 = (
        np.array([SHARES.get(row[column], 0.5) for row in rows]) for column in ("people", "gpt_4", "gpt_3_5")
    )

    def votes(won, among=slice(None), numbers=np.arange(len(names))):  # noqa: B008
        return Votes(
            len(names), numbers[left[among]], numbers[right[among]], won[among], np.ones(len(won[among]))
        )

    def rated(judge):
        return JudgeFit(judge, judge.first_place).ratings()

    truth, chance = fit(votes(people).wins).rating, np.random.default_rng(0)
    worst = truth.argmin()
    judges = {
        "none": None,
        "GPT-4": rated(votes(gpt_4)),
        "GPT-3.5": rated(votes(gpt_3_5)),
        "GPT-4 reversed": rated(votes(1 - gpt_4)),
        "GPT-4 with the models mixed up": rated(votes(gpt_4, numbers=chance.permutation(len(names)))),
        "GPT-4, but the worst model wins 9 in 10": rated(
            votes(np.where(left == worst, 0.9, np.where(right == worst, 0.1, gpt_4)))
        ),
        "a coin": rated(votes(chance.integers(2, size=len(rows)).astype(float))),
        "always the first": rated(votes(np.ones(len(rows)))),
    }
    draws = [
        votes(people, chance.choice(len(rows), options.people, False)).wins for _ in range(options.draws)
    ]
    print("| judge | error, in points | against people alone | intervals that cover |")
    alone = None
    for name, judge in judges.items():
        found = [combine(wins, judge)[0] if judge else fit(wins) for wins in draws]
        misses = np.array([one.rating - one.rating.mean() - (truth - truth.mean()) for one in found])
        error = np.sqrt((misses**2).mean(1)).mean()
        alone = alone or error
        covered = (np.abs(misses) <= [one.margin for one in found]).mean()
        print(f"| {name} | {error:.1f} | {error / alone:.2f} | {covered:.1%} |")


if __name__ == "__main__":
    main()
