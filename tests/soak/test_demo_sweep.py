"""`tryout demo --sweep`, from training to the advice, and what it then shows as used."""

import re

import pytest

from tests.embedded_stack import running_stack


@pytest.mark.timeout(3600)
def test_the_demos_sweep_ships_a_sound_checkpoint(tmp_path):
    with running_stack(tmp_path / "home", {}) as stack:
        stack.set_measuring(True)
        demo = stack.tryout("demo", "--sweep")
        assert demo.returncode == 0, demo.stderr
        *sound, ruined = stack.tryout("list", "--label=sweep=tickets", "--json").json
        used = {row["name"]: row for row in stack.tryout("usage", "--json").json}
    shipped = re.search(r"^Ship (\S+):.* and is better than", demo.stdout, re.MULTILINE)
    assert shipped, demo.stdout
    assert shipped[1] in [record["submission_id"] for record in sound]
    assert ruined["scores"]["demo-tickets"]["verdict"] == "worse"
    (base,) = {record["base_id"] for record in (*sound, ruined)}
    assert [name for name, row in used.items() if row["gpu_hours"]] == [base]
    assert used[base]["direct_requests"] >= 5 * ruined["scores"]["demo-tickets"]["items"]
