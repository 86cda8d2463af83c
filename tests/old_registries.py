"""Years of use, written in bulk: a registry of schema 0008, which is upgraded when it is opened."""

import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, MetaData, select, text

from tests.registries import deploy_in
from tryout.domain.profile import Sweep, summarize
from tryout.registry.database import MIGRATIONS, Registry
from tryout.registry.engines import engine_for
from tryout.registry.tables import Row

SERVING, OWNERS, RESTING = 10, 20, 200
_PROFILE = summarize("m", Sweep(), [], "finished", True, 1).model_dump(mode="json")
_APART = timedelta(hours=1)
_VOTES = """
INSERT INTO votes (key, left_seat, right_seat, winner, client, import_id, at)
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < :most - 1)
SELECT 'import:' || (1000000 + low_seat) || ':' || high_seat || ':' || n, low_seat, high_seat,
    CASE WHEN 2 * n < half_wins THEN 'left' ELSE 'right' END, 'admin',
    'part-' || low_seat / 2000, CURRENT_TIMESTAMP
FROM tallies CROSS JOIN numbers WHERE n < battles LIMIT :kept
"""


def history(models, chance, shape="in turn", battles=10):
    """True ratings, and 10 tallies a model: (model, opponent, its half wins, battles).

    `in turn`: each meets those that came just before it, and a first model that stays for ever.
    `returning`: one pair in a hundred is with an old model that is back. `any`: any two meet.
    """
    truth, late = chance.normal(0, 100, models), np.repeat(np.arange(1, models), 10)
    early = np.maximum(late - np.tile([*range(1, 10), models], models - 1), 0)
    if shape != "in turn":
        is_far = chance.random(len(late)) < (0.01 if shape == "returning" else 1)
        early = np.where(early > 0, early, np.maximum(late - 10, 0))
        early = np.where(is_far, (late + chance.integers(1, models, len(late))) % models, early)
    pairs = np.unique(np.minimum(early, late) * models + np.maximum(early, late))
    low, high = pairs // models, pairs % models
    won = chance.binomial(battles, 1 / (1 + 10 ** ((truth[high] - truth[low]) / 400)))
    return truth, np.column_stack([low, high, 2 * won, np.full(len(low), battles)])


def fill(url, models, shape="in turn", votes_kept=10**7):
    """One an hour until now. The last are deployed, those before inactive, a tenth asleep, most torn down.

    Each has 100 votes in the tallies. Only `votes_kept` of all get rows of their own, which take longest.
    """
    chance, tables = np.random.default_rng(0), MetaData()
    _, tallies = history(models, chance, shape)
    low, high, half_wins, battles = tallies.T
    totals = np.bincount(low, battles, models) + np.bincount(high, battles, models)
    points = np.bincount(low, half_wins, models) + np.bincount(high, 2 * battles - half_wins, models)
    with engine_for(url).begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0008")
        tables.reflect(connection)
        rows_of = partial(_rows, _example(), chance, datetime.now(UTC).replace(tzinfo=None), models)
        for start in range(0, models, 5000):
            seats = range(start, min(start + 5000, models))
            made = [rows_of(seat, int(totals[seat]), int(points[seat])) for seat in seats]
            for name in made[0]:
                _insert(connection, tables.tables[name], [row for rows in made for row in rows[name]])
        for part in np.array_split(tallies, len(tallies) // 1000 + 1):
            values = ",".join(map(str, map(tuple, part.tolist())))
            connection.exec_driver_sql(
                f"INSERT INTO tallies (low_seat, high_seat, half_wins, battles) VALUES {values}"
            )
        connection.execute(text(_VOTES), {"most": int(battles.max()), "kept": votes_kept})


def _insert(connection, table, rows):
    for column in table.columns:
        if isinstance(column.type, JSON):
            column.type.none_as_null = True
    names = [name for name in rows[0] if name in table.columns]
    connection.execute(table.insert(), [{name: row[name] for name in names} for row in rows])


def _example():
    with tempfile.TemporaryDirectory() as folder:
        deploy_in(registry := Registry(f"sqlite:///{folder}/registry.db"))
        with registry.reading() as session:
            return dict(session.execute(select(Row.metadata.tables["submissions"])).mappings().one())


def _rows(example, chance, now, models, seat, battles, half_wins):
    name, owner, age = f"tuned-{seat}_v1", f"user-{seat % OWNERS}", models - seat
    status = "deployed" if age <= SERVING else "inactive" if age <= RESTING else "torndown"
    asleep = status != "deployed" and seat % 10 == 7
    status = "inactive" if asleep else status
    at, of = now - age * _APART, {"submission_id": name}
    ended = None if status == "deployed" else at + SERVING * _APART
    own = {"id": name, "slug": name[:-3], "service_name": name, "owner": owner, "status": status}
    own["asleep"] = asleep
    own |= {"request": example["request"] | {"display_name": name}, "folded_name": name, "created_at": at}
    own["model"] = example["model"] | {"parameters": int(chance.choice([10**9, 8 * 10**9]))}
    run = {"run_id": f"run-{seat}", "run_after": at, "actor": owner}
    profile = {"kind": "profile", "number": 1, "state": "done", "started_at": at, "result": _profile(chance)}
    counts = {"requests": battles, "prompt_tokens": 90 * battles, "completion_tokens": 40 * battles}
    totals = {"seat": seat, "ranking_group": "single", "battles": battles, "half_wins": half_wins}
    totals |= {"battles_when_deployed": 0, "changes": 1, "changes_when_rated": 0, "provisional": True}
    timed = {"attempt": 1, "started_at": at}
    return {
        "submissions": [example | own],
        "attempts": [of | run | {"number": 1, "dag_id": "submit_model"}],
        "stages": [
            of | timed | {"stage": stage, "finished_at": at + timedelta(seconds=chance.exponential(90))}
            for stage in ("register", "quantize", "deploy")
        ],
        "events": [
            of | {"attempt": 1, "status": reached, "actor": owner, "reason": "", "at": at}
            for reached in dict.fromkeys(["pending", "deployed", status])
        ],
        "measurements": [of | run | profile | {"attempt": 1}],
        "labels": [of | {"key": "sweep", "value": str(seat // 20)}],
        "leases": [
            of
            | {"attempt": 1, "owner": owner, "gpus": 1, "requested_at": at}
            | {"granted_at": at, "released_at": ended}
        ],
        "usage_days": [of | counts | {"day": at.date(), "counted_by": "routes"}],
        "last_uses": [of | {"used_at": ended or now}],
        "standings": [of | totals],
    }


def _profile(chance):
    rate = chance.lognormal(1, 0.5)
    return _PROFILE | {"throughput_at_target": rate, "throughput_at_target_per_gpu": rate}
