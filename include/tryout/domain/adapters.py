"""What Tryout and a base's gateway tell each other about the adapters that share that base."""

from pydantic import BaseModel

# KServe points its Service at a container of this name, in place of the engine.
GATEWAY_CONTAINER = "transformer-container"
ENTRY_NAME = "adapter.json"  # in <installation>/adapters/<base>/<adapter>/<attempt>/


class Entry(BaseModel, frozen=True):
    """Asks a base to serve an adapter. It lies in the bucket, and so outlives the base's pod."""

    name: str
    attempt: int
    artifact_uri: str
    artifact_key: str
    size_bytes: int


class LoadState(BaseModel):
    is_loaded: bool = False
    problem: str | None = None
    has_failed: bool = False  # else it may yet get past its problem


def slot_bytes(parameters: int, rank: int) -> int:
    """The GPU memory for one adapter on every linear layer. The layers' widths grow as this power."""
    return int(2 * 0.8 * rank * parameters ** (2 / 3))
