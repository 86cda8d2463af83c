"""Turn a command's SOURCE into a submission's fields."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from tryout.clients.tables import decode
from tryout.domain.errors import RefusedError
from tryout.domain.submission import SubmissionType

_LARGEST_FILE = 2**16
_MOST_TABS, _LARGEST_FILE_WITH_TABS = 100, 2**13  # each one costs another parse
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+"?)|(?://|#).*|/\*(?s:.*?)(?:\*/|\Z)')
_FENCE = re.compile(r"\A\s*```\w*|^```\s*+\Z", re.MULTILINE)
_KEY = re.compile(r'^[ \xa0]*+"?\w+"?:[ \xa0]*', re.MULTILINE)
_FILE_SUFFIXES = (".json", ".yaml", ".yml")


class _SubmissionLoader(yaml.BaseLoader):
    """Reads every value as text and lets the submission's model convert it.

    YAML's own guesses would turn the revision 0123456 into a number and the name "no" into false.
    """

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in ("", "~", "null", "Null", "NULL")
        return None if is_null else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _without_repeats(
            [
                (self.construct_scalar(key), self.construct_object(value, deep=True))
                for key, value in node.value
            ]
        )

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few nested aliases can stand for gigabytes
            raise ValueError("aliases (*name) are not supported")
        return super().compose_node(parent, index)


def read_source(source: str, overrides: dict[str, Any]) -> tuple[dict[str, Any], Path | None]:
    """Give the fields, and the local folder that holds the model, if it is one."""
    source = source.strip()
    fields, base = {"model_repo": source}, Path()
    if _is(Path.is_file, Path(source)):
        fields, base = read_submission_file(Path(source)), Path(source).parent
    elif (
        source.lower().endswith(_FILE_SUFFIXES) and "://" not in source and not _is(Path.is_dir, Path(source))
    ):
        raise RefusedError(f"There is no file {source}.")
    fields |= {name: value for name, value in overrides.items() if value is not None}
    named = fields.get("model_repo")
    if not isinstance(named, str) or not named.strip():
        return fields, None
    folder = base / os.path.expanduser(named.strip())  # noqa: PTH111  # pathlib's raises for ~nobody
    if _is(Path.is_dir, folder):
        return fields, folder.resolve()
    if named.strip().startswith((".", "/", "~")):
        raise RefusedError(f"There is no folder {folder}.")
    return fields, None


def submission_type(fields: dict[str, Any]) -> SubmissionType:
    return "blend" if "submissions" in fields else "function" if "connection" in fields else "model"


def read_submission_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise ValueError(
                f"it is over {_LARGEST_FILE} bytes; to submit a model's files, name their folder"
            )
        fields = _parse(decode(data))
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise RefusedError(f"{path} cannot be read as a submission: {error}") from None
    if not isinstance(fields, dict):
        raise RefusedError(f"{path} must hold one submission, with a line such as `model_repo: owner/name`.")
    return fields


def _parse(text: str) -> object:
    """Text that was pasted from a web page may bring its code fence, and no-break spaces around its keys."""
    text = _KEY.sub(lambda key: key[0].replace("\xa0", " "), _FENCE.sub("", text))
    try:
        plain = _STRING_OR_COMMENT.sub(lambda found: found[1] or " ", text)
        return json.loads(plain, object_pairs_hook=_without_repeats, parse_int=str, parse_float=str)
    except json.JSONDecodeError:
        return _parse_yaml(text)


def _parse_yaml(text: str) -> object:
    """YAML refuses a tab between its tokens. Only those become spaces, so one inside a template stays."""
    for _ in range(_MOST_TABS):
        try:
            return yaml.load(text, _SubmissionLoader)
        except yaml.scanner.ScannerError as error:
            if not (error.problem_mark and text.startswith("\t", place := error.problem_mark.index)):
                raise
            text = text[:place] + re.sub(r"\A\t+", lambda tabs: "  " * len(tabs[0]), text[place:])
        if len(text) > _LARGEST_FILE_WITH_TABS:
            break
    raise ValueError("YAML allows no tabs between fields; replace them with spaces")


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    fields = {}
    for key, value in pairs:
        if (name := str(key).strip()) in fields:
            raise ValueError(f"{name} is given twice")
        fields[name] = value
    return fields


def _is(test: Callable[[Path], bool], path: Path) -> bool:
    """Text that is too long to be a path is simply not one."""
    try:
        return test(path)
    except OSError:
        return False
