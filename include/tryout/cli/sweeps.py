"""Turn several sources, and trainers' folders of checkpoints, into a list of things to submit."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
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
    sources = [source for group in groups.values() for source in sorted(group.values(), key=_place)]
    runs = _run_names(list(dict.fromkeys(source.run_folder for source in sources if source.run_folder)))
    return [_as_step(one, one.run_folder, runs) if one.run_folder else one for one in sources]


def _read(name: str, given: dict[str, Any], labels: Sequence[str] | None, sweep: bool) -> list[Source]:
    try:
        fields, folder = read_source(name, given)
    except RefusedError as error:
        return [Source(name, error=str(error))]
    fields = with_labels(fields, labels)
    if folder and is_sweep(folder, sweep):
        steps, run_folder = [*checkpoints_in(folder), *_final_models(folder)], folder
    elif folder and _CHECKPOINT.fullmatch(folder.name):
        steps, run_folder = [folder], folder.parent
    else:
        return [Source(name, fields, folder)]
    return [Source(name, fields | {"model_repo": str(step)}, step, run_folder) for step in steps]


def _final_models(run_folder: Path) -> list[Path]:
    """Trainers save it in the folder itself, or in one such as final_checkpoint."""
    others = [path for path in sorted(run_folder.glob("*/")) if not _CHECKPOINT.fullmatch(path.name)]
    found = [path for path in (*others, run_folder) if holds_a_model(path)]
    final = [path for path in found if path == run_folder or path.name.startswith(_FINAL)]
    for path in (path for path in found if path not in final):
        progress(f"{path} is no checkpoint, so it is left out. To submit it too, name it.")
    return final


def _run_names(run_folders: Sequence[Path]) -> dict[Path, Path]:
    """Each one's own name, unless another has that too. Then they get the path below their common parent."""
    names = {}
    for folder in run_folders:
        namesakes = [other.parent for other in run_folders if other.name == folder.name]
        names[folder] = folder.relative_to(os.path.commonpath(namesakes))
    return names


def _as_step(source: Source, run_folder: Path, runs: dict[Path, Path]) -> Source:
    fields, below = source.fields, (source.folder or run_folder).relative_to(run_folder)
    step = below.name.removeprefix("checkpoint-") or _FINAL
    stems = {folder: "-".join(name.parts) or "sweep" for folder, name in runs.items()}
    if given := fields.get("name"):
        stems = {folder: f"{given}-{stem}" if len(runs) > 1 else str(given) for folder, stem in stems.items()}
    stem, ending = stems[run_folder], f"-step{step}" if step.isdecimal() else f"-{step}"
    own = fields.get("labels") or {}
    described = {
        "name": _shortened(stem, list(stems.values()), max(LONGEST_ID - len(f"m-{ending}_v10"), 1)) + ending,
        "display_name": f"{str(fields.get('display_name') or stem)[-70:]}, step {step}"[:100],
        "labels": {"sweep": stem[-200:]} | own | {"step": step} if isinstance(own, dict) else own,
    }
    return replace(source, label=str(runs[run_folder] / below), fields=fields | described)


def _shortened(stem: str, stems: Sequence[str], room: int) -> str:
    """The stem gives way, so that the id keeps the step. It keeps what tells it from the other runs'."""
    if len(stem) <= room:
        return stem
    backwards = zip(*(reversed(one.split("-")) for one in stems), strict=False)
    shared = list(takewhile(lambda words: len(stems) > 1 and len(set(words)) == 1, backwards))
    end = len(stem) - sum(len(words[0]) + 1 for words in shared)
    return stem[max(end - room, 0) :][:room].strip("-_. ") or "sweep"


def _place(source: Source) -> tuple[bool, list[tuple[int, int, str]]]:
    return source.folder == source.run_folder, _order(source.folder)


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
