"""What a pod's output and its status mean for its submission."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tryout.domain.errors import PermanentError, RefusedError, TransientError, TryoutError
from tryout.domain.submission_log import is_progress
from tryout.registry import submission_log
from tryout.registry.database import Registry

_REFUSED = 2  # the exit code for what no retry can mend
_UNUSABLE_GPU = (
    "The quantizer's pod holds a GPU that it cannot use. It needs NVIDIA's driver, 580 or later, on the "
    "loader's path. An operator can mend that, or set TRYOUT_QUANTIZER_GPUS=0 to quantize on CPUs."
)


@dataclass(frozen=True)
class Program:
    name: str
    past_deadline: str
    out_of_memory: str

    @property
    def vanished(self) -> str:
        return f"{self.name}'s pod was deleted or evicted."


QUANTIZER = Program(
    "The quantizer",
    "An operator can raise TRYOUT_QUANTIZER_DEADLINE_SECONDS.",
    "An operator can raise TRYOUT_QUANTIZER_MEMORY.",
)
SWEEP = Program("The sweep", "Its log shows where it hung.", "An operator can shorten TRYOUT_PROFILE_SWEEP.")


def keep_line(registry: Registry, submission_id: str, program: Program, line: str, at: datetime) -> None:
    """Copy a line of the pod's output into its submission's log."""
    if not is_progress(line):
        with suppress(TransientError):  # a line is not worth the pod's work, and the task's log has it
            source = f"{program.name.removeprefix('The ')} pod"
            submission_log.write(registry, submission_id, source, line.rstrip(), at)


def explain_pod_failure(pod: Any, program: Program) -> TryoutError | None:
    status = pod and pod.status
    if status and status.reason == "DeadlineExceeded":
        deadline = pod.spec.active_deadline_seconds
        return PermanentError(
            f"{program.name} ran past its deadline of {deadline} s. {program.past_deadline}"
        )
    ended = status and status.container_statuses and status.container_statuses[0].state.terminated
    if not ended:
        return None
    if ended.reason == "OOMKilled":
        return PermanentError(f"{program.name} ran out of memory. {program.out_of_memory}")
    tail = (ended.message or "").strip()
    last_line = tail.rpartition("\n")[2]
    if not last_line.startswith("error: "):
        return TransientError(
            f"{program.name} ended with exit code {ended.exit_code}. The end of its log:\n{tail}"
        )
    if last_line.startswith("error: --device"):  # refused, but the model is not at fault
        return PermanentError(_UNUSABLE_GPU)
    kind = RefusedError if ended.exit_code == _REFUSED else TransientError
    return kind(last_line.removeprefix("error: "))
