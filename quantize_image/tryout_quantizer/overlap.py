"""Quantize and measure fidelity while the source comes down and the artifact goes up.

Each model's pass follows a scratch copy as it fills. With no room for both copies, the artifact's pass waits
for the upload, and reads from the destination.
"""

import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from tryout_quantizer.artifact import ArtifactWriter
from tryout_quantizer.artifact_copy import ArtifactCopy, check_stored
from tryout_quantizer.devices import prepare_torch
from tryout_quantizer.intake.model import Model
from tryout_quantizer.manifest import Fidelity
from tryout_quantizer.plan import Recipe
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.progress import Progress
from tryout_quantizer.rounding import round_weights
from tryout_quantizer.source import Source
from tryout_quantizer.stages import in_background
from tryout_quantizer.tensors import StoredTensor

if TYPE_CHECKING:
    from tryout_quantizer.forward.passes import Outputs

Stored = Future[dict[str, StoredTensor]]


def quantize_and_verify(
    recipe: Recipe,
    scheme: Scheme,
    source: Source,
    writer: ArtifactWriter,
    device: str,
    progress: Progress,
    has_room: bool,
    bytes_to_verify: int,
) -> Fidelity:
    reader, stored, read_early = source.reader, Stored(), list[int]()
    reader.follow()
    # Files hold layer 10 before layer 2, which would leave most of a slow pass for the end. A GPU's is quick,
    # and there it matters more that the upload never waits.
    checks = [reader.reorder(recipe.model.shards, _by_layer)] if has_room and device == "cpu" else []
    measured = Source(recipe.model, reader, read_early.append)
    fidelity = in_background(lambda: _measure(recipe.model, scheme, measured, stored, device))
    read_back = ThreadPoolExecutor(1)
    try:
        total = recipe.plan.source_bytes + has_room * recipe.plan.output_bytes
        with progress.phase("quantize", total), writer.shards as shards:
            if has_room:
                copy = ArtifactCopy(recipe.layout, reader)
                stored.set_result(copy.tensors)
                checks.append(reader.beside(lambda: _fill(copy, recipe, source, device)))
                shards.on_finished = lambda entry: checks.append(
                    read_back.submit(check_stored, writer.destination, entry)
                )
                copy.send(shards.write, progress.advance)
            else:
                round_weights(recipe, source, shards.write, device)
            writer.write_small_files()
        with progress.phase("verify", bytes_to_verify):
            measured.on_read = progress.advance
            progress.advance(sum(read_early))
            if not has_room:
                stored.set_result(writer.stored_tensors())
            for check in checks:  # first, since a damaged download can look like a bad model
                check.result()
            return fidelity.result()
    except BaseException as error:
        stored.cancel()
        reader.abort(error)
        if not isinstance(error, KeyboardInterrupt):
            wait([fidelity])
        raise
    finally:
        read_back.shutdown(wait=False, cancel_futures=True)


def _by_layer(tensor: StoredTensor) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), tensor.name)


def _fill(copy: ArtifactCopy, recipe: Recipe, source: Source, device: str) -> None:
    round_weights(recipe, source, copy.write, device)
    copy.check_full()


def _measure(model: Model, scheme: Scheme, source: Source, stored: Stored, device: str) -> Fidelity:
    prepare_torch()
    from tryout_quantizer.fidelity import measure_fidelity, run_original, run_quantized

    def follow_artifact() -> "Outputs":
        prepare_torch()  # the number of threads is a setting of each thread
        return run_quantized(model, scheme, source, stored.result(), device)

    quantized = in_background(follow_artifact)
    try:
        original = run_original(model, source, device)
    finally:
        wait([quantized])
    return measure_fidelity(
        model, model.decoder, scheme, source, stored.result(), device, original, quantized.result()
    )
