"""The file that marks an artifact as complete and says what it holds.

Stored manifests must open in every later release. So fields are only ever added, each with a default,
and a reader skips the fields that it does not know.
"""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

MANIFEST_NAME = "tryout-manifest.json"
FORMAT_VERSION = 1  # part of the artifact key: raise it whenever equal input would give other bytes


@dataclass(frozen=True)
class FileEntry:
    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Fidelity:
    """A chat model has `mean_kl` (nats a token) and `top1_agreement`; a reward model `score_agreement`."""

    mean_kl: float | None = None
    top1_agreement: float | None = None
    score_agreement: float | None = None
    tokens: int = 0
    text_sha256: str = ""  # figures compare only when they were taken on the same text
    perplexity: float | None = None  # of a chat model before it was quantized
    base_perplexity: float | None = None  # the same for an adapter's base


@dataclass(frozen=True)
class Manifest:
    artifact_key: str
    profile: str
    files: list[FileEntry]
    format_version: int = FORMAT_VERSION
    group_size: int | None = None
    source: str = ""
    source_commit: str | None = None
    base: str | None = None
    base_commit: str | None = None
    architecture: str = ""
    kind: str = "chat"
    parameters: int = 0
    source_bytes: int = 0
    quantized_share: float = 0.0
    device: str = "cpu"
    phase_seconds: dict[str, float] = field(default_factory=dict)
    fidelity: Fidelity | None = None
    lora_rank: int | None = None  # set when the artifact is an unmerged adapter

    @property
    def output_bytes(self) -> int:
        return sum(entry.size for entry in self.files)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> "Manifest":
        """Raises ValueError for anything that is not a manifest."""
        try:
            stored = _known_fields(cls, json.loads(text))
            stored["files"] = [FileEntry(**_known_fields(FileEntry, entry)) for entry in stored["files"]]
            if stored.get("fidelity") is not None:
                stored["fidelity"] = Fidelity(**_known_fields(Fidelity, stored["fidelity"]))
            return cls(**stored)
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"This is not a Tryout manifest: {error!r}") from error


def _known_fields(record: type, stored: dict[str, Any]) -> dict[str, Any]:
    return {known.name: stored[known.name] for known in fields(record) if known.name in stored}
