"""`tryout eval --url`: everything happens in this process, and nothing is stored."""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tryout.cli import options
from tryout.cli.evaluation_reports import say_reading
from tryout.cli.output import progress
from tryout.clients.documents import open_document
from tryout.clients.inference import Asker, Endpoint
from tryout.domain.errors import RefusedError
from tryout.domain.suites import BUILT_IN, Answer, Item, Outcome
from tryout.measuring.evaluation.grading import grade_suite, needs_judge
from tryout.measuring.evaluation.standalone import answers_from, judge_at
from tryout.measuring.evaluation.suite_files import built_in, read_suite_file
from tryout.settings import load_settings


@dataclass(frozen=True)
class Asking:
    url: str
    api_key: str | None
    max_tokens: int | None
    concurrency: int
    patience: float


def read(suite: str, scorer: str | None) -> list[Item]:
    if suite == BUILT_IN and not Path(suite).is_file():
        if scorer:
            raise RefusedError(f"The suite {BUILT_IN} has its own scorers, so leave out --scorer.")
        return built_in().items
    say_reading(reading := read_suite_file(Path(suite), scorer))
    return reading.items


def judge_for(
    asking: Asking, models: Sequence[str], items: Sequence[Item], judge: str | None, url: str | None
) -> Asker | None:
    if judge is None:
        if needs_judge(items) or url:
            raise RefusedError("Name the model that scores the items with a rubric, with --judge.")
        return None
    url, key = options.web_address(url or asking.url), asking.api_key
    if url.rstrip("/") != asking.url.rstrip("/"):  # one server's key is never sent to another
        key = secret.get_secret_value() if (secret := load_settings().judge_api_key) else None
    elif judge in models:
        raise RefusedError(f"{judge} cannot judge its own replies. Name another --judge.")
    return judge_at(Endpoint(url, judge, api_key=key, timeout=asking.patience))


def evaluate_at(
    asking: Asking, models: Sequence[str], items: Sequence[Item], judge: Asker | None, replies: Path | None
) -> dict[str, list[Outcome]]:
    """One model after another, as a server that loads models on demand would otherwise swap them."""
    outcomes, lines = {}, []
    if replies:
        if replies.is_dir():
            raise RefusedError(f"{replies} is a folder. Give --replies the name of a file.")
        open_document(str(replies)).write(b"")  # a bad path should not show only after hours of asking
    for model in models:
        endpoint = Endpoint(asking.url, model, api_key=asking.api_key)
        count = partial(_say_count, model, len(items))
        answers = answers_from(endpoint, items, asking.max_tokens, asking.concurrency, asking.patience, count)
        _say_endings(model, answers)
        if not asking.url.rstrip("/").endswith("/v1") and "status 404" in str(answers[0].error):
            progress("  Most servers' --url ends in /v1.")
        outcomes[model] = grade_suite(items, answers, judge)
        if replies:
            lines += [_line(model, item, answers[n], outcomes[model][n]) for n, item in enumerate(items)]
            open_document(str(replies)).write("".join(lines).encode())
    return outcomes


def _say_count(model: str, total: int, count: int) -> None:
    if sys.stderr.isatty():
        progress(f"{model}: {count:,} of {total:,}", end="")
        sys.stderr.write("\r")


def _say_endings(model: str, answers: Mapping[int, Answer]) -> None:
    endings = Counter(answer.ending for answer in answers.values())
    progress(f"{model} finished {endings['finished']:,} of {len(answers):,} replies.")
    if endings["cut_off"]:
        progress(f"  {endings['cut_off']:,} reached the output limit, which --max-tokens raises.")
    errors = Counter(answer.error for answer in answers.values() if answer.ending == "error")
    for error, count in errors.most_common(3):
        progress(f"  {count:,} failed: {error}")


def _line(model: str, item: Item, answer: Answer, outcome: Outcome) -> str:
    asked = item.model_dump(include={"messages", "expected", "category"})
    return json.dumps({"target": model, **answer.model_dump(), "outcome": outcome, **asked}) + "\n"
