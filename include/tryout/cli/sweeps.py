"""Turn several sources, and trainers' folders of checkpoints, into a list of things to submit."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tryout.cli.labels import with_labels
from tryout.cli.output import progress
from tryout.cli.sources import read_source
from tryout.domain.errors import RefusedError
from tryout.domain.names import LONGEST_ID

_CHECKPOINT = re.compile(r"checkpoint-(.+)")
_WEIGHTS = re.compile(r"(adapter_model|model|pytorch_model)([-.].*)?\.(safetensors|bin)")
_TRAINER_STATE = re.compile(r"optim|scheduler|scaler|rng_state|trainer_state|training_(args|state)")
_FINAL = "final"


@dataclass
class Source:
    """One thing to submit, or the reason why it cannot be."""

    label: str
    fields: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    run_folder: Path | None = None  # the trainer's, if this is one of a sweep
    error: str | None = None


def checkpoints_in(folder: Path | None) -> list[Path]:
    """By step. A link such as checkpoint-best is left out if what it points at is there too."""
    found = [path for path in folder.glob("checkpoint-?*") if path.is_dir()] if folder else []
    real = {path.resolve() for path in found if not path.is_symlink()}
    return sorted((path for path in found if not (path.is_symlink() and path.resolve() in real)), key=_order)


def holds_a_model(folder: Path) -> bool:
    return any(_WEIGHTS.fullmatch(path.name) for path in folder.glob("*"))


def is_sweep(folder: Path | None, asked: bool) -> bool:
    """Unless a sweep is asked for, a folder with a model of its own stands for that model."""
    if not (folder and checkpoints_in(folder)):
        return False
    if asked or not holds_a_model(folder):
        return True
    progress(f"Only the final model in {folder} is submitted. Add --sweep for its checkpoints too.")
    return False


def read_sources(
    names: Sequence[str], given: dict[str, Any], labels: Sequence[str] | None, sweep: bool
) -> list[Source]:
    """In the order given, except that a run's checkpoints stand together, and by step."""
    groups: dict[object, dict[object, Source]] = {}
    for name in names:
        for source in _read(name, given, labels, sweep):
            key = (source.folder, repr(source.fields)) if source.fields else name
            groups.setdefault(source.run_folder or key, {}).setdefault(key, source)
    return [
        source
        for group in groups.values()
        for source in sorted(
            group.values(), key=lambda one: (one.folder == one.run_folder, _order(one.folder))
        )
    ]


def _read(name: str, given: dict[str, Any], labels: Sequence[str] | None, sweep: bool) -> list[Source]:
    try:
        fields, folder = read_source(name, given)
    except RefusedError as error:
        return [Source(name, error=str(error))]
    fields = with_labels(fields, labels)
    if folder and is_sweep(folder, sweep):
        final = [folder] if holds_a_model(folder) else []
        return [_step(fields, folder, path) for path in [*checkpoints_in(folder), *final]]
    if folder and _CHECKPOINT.fullmatch(folder.name):
        return [_step(fields, folder.parent, folder)]
    return [Source(name, fields, folder)]


def _step(fields: dict[str, Any], run_folder: Path, folder: Path) -> Source:
    step = _FINAL if folder == run_folder else folder.name.removeprefix("checkpoint-")
    stem = str(fields.get("name") or run_folder.name or "sweep")
    ending = f"-step{step}" if step.isdecimal() else f"-{step}"
    own = fields.get("labels") or {}
    described = {
        # The stem gives way, so that the id keeps the step.
        "name": stem[: max(LONGEST_ID - len(f"m-{ending}_v10"), 1)] + ending,
        "display_name": f"{str(fields.get('display_name') or stem)[:70]}, step {step}"[:100],
        "labels": {"sweep": stem} | own | {"step": step} if isinstance(own, dict) else own,
    }
    label = str(folder.relative_to(run_folder.parent))
    return Source(label, fields | described | {"model_repo": str(folder)}, folder, run_folder)


def _order(path: Path | None) -> list[tuple[int, int, str]]:
    parts = re.findall(r"\d+|\D+", path.name.removeprefix("checkpoint-") if path else "")
    return [(0, int(part), "") if part.isdecimal() else (1, 0, part) for part in parts]


@contextmanager
def model_files(folder: Path, run_folder: Path | None) -> Iterator[Path]:
    """A checkpoint without the trainer's state, and with the run's tokenizer if it has none. As links."""
    from tryout_quantizer.intake.tokenizer_files import TEMPLATE, TOKENIZER_FILES, TOKENIZERS

    if run_folder is None:
        yield folder
        return
    files = {path.name: path for path in folder.iterdir() if not _TRAINER_STATE.match(path.name)}
    if not any(files.keys() >= set(names) for names in TOKENIZERS):
        lent = (run_folder / name for name in (*TOKENIZER_FILES, TEMPLATE))
        files = {path.name: path for path in lent if path.is_file()} | files
    with TemporaryDirectory() as scratch:
        (linked := Path(scratch, folder.name)).mkdir()
        for name, path in files.items():
            (linked / name).symlink_to(path)
        try:
            yield linked
        except RefusedError as error:
            remedy = (
                f" Put it in each checkpoint, or in {run_folder}." if "no tokenizer" in str(error) else ""
            )
            raise RefusedError(str(error).replace(str(linked), str(folder)) + remedy) from None
