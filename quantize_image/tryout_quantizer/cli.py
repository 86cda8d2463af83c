"""The `tryout-quantize` command. Exit codes: 0 done, 1 failed and worth a retry, 2 refused."""

import argparse
import ctypes
import os
import signal
import sys
import traceback
from types import FrameType
from typing import Any, NoReturn

from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.limits import GIB, MIB, Limits, spell_size
from tryout_quantizer.manifest import Manifest
from tryout_quantizer.profiles import PROFILES


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message}. See tryout-quantize --help.")


def build_parser() -> Parser:
    parser = Parser(
        prog="tryout-quantize",
        description="Quantize a model for vLLM, streaming from source to destination.",
        epilog="profiles:\n" + "\n".join(f"  {p.name:<13}{p.summary}" for p in PROFILES.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="hub id, s3://bucket/prefix or folder")
    add("destination", metavar="DEST", help="s3://bucket/prefix or folder")
    add("--profile", default="w8a16", metavar="P", help="see below (default: w8a16)")
    add("--revision", metavar="R", help="branch, tag or commit on the hub (default: main)")
    add("--base-revision", metavar="R", help="the same, for an adapter's base")
    add("--base-model", metavar="SOURCE", help="an adapter's base (default: the one that its config names)")
    add("--group-size", type=int, metavar="N", help="128, 64 or 32 (default: the largest that fits)")
    add("--device", default="auto", metavar="D", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("--verify", action="store_true", help="measure fidelity to the original and record it")
    add("--unmerged", action="store_true", help="write an adapter as it is, to be served beside its base")
    add("--expect-key", metavar="K", help="refuse unless the source plans to this artifact key")
    add(
        "--max-model-bytes",
        type=int,
        default=Limits.max_model_bytes,
        metavar="N",
        help=f"refuse larger weights (default: {Limits.max_model_bytes // GIB} GiB)",
    )
    add("--json", action="store_true", help="print the manifest on stdout")
    return parser


def run(arguments: list[str] | None = None) -> int:
    try:
        options = vars(build_parser().parse_args(arguments))
        as_json, limits = options.pop("json"), Limits(max_model_bytes=options.pop("max_model_bytes"))
        manifest = (_write_unmerged if options.pop("unmerged") else _quantize)(options, limits)
    except Refused as error:
        return _fail(2, str(error))
    except TransferFailed as error:
        return _fail(1, str(error))
    except KeyboardInterrupt:
        return _fail(1, "Stopped by a signal. Run the same command to start again.")
    except OSError as error:
        return _fail(1, f"{error}. Check the free space and permissions, then try again.")
    except Exception as error:
        if os.environ.get("TRYOUT_QUANTIZER_TRACEBACK"):
            traceback.print_exc()
        return _fail(
            1, f"Unexpected {type(error).__name__}: {error}. Set TRYOUT_QUANTIZER_TRACEBACK=1 for more."
        )
    print(manifest.to_json() if as_json else _summary(manifest, options["destination"]), end="")
    return 0


def _quantize(options: dict[str, Any], limits: Limits) -> Manifest:
    from tryout_quantizer.job import Job, run_job
    from tryout_quantizer.progress import Progress

    return run_job(Job(**options, limits=limits), Progress(sys.stderr))


def _write_unmerged(options: dict[str, Any], limits: Limits) -> Manifest:
    from tryout_quantizer.adapter_artifact import write_adapter

    unused = ("profile", "group_size", "device", "verify")
    if given := [name for name in unused if options[name] != build_parser().get_default(name)]:
        raise Refused(f"--unmerged quantizes nothing. Leave --{given[0].replace('_', '-')} out.")
    return write_adapter(**{name: options[name] for name in options.keys() - unused}, limits=limits)


def main() -> NoReturn:
    # Our own threads already fill the cores; a BLAS pool under each would only fight them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _reuse_freed_memory()
    # While torch is imported beside a download, each read from a socket would wait 5 ms for its turn.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, _interrupt)
    code = run()
    sys.stdout.flush()
    sys.stderr.flush()
    # A normal exit would wait for downloads that are still retrying, and take a second to unload torch.
    os._exit(code)


def _reuse_freed_memory() -> None:
    """glibc would return each block's buffers to the system, and fault the next block's in page by page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # from malloc.h
        mallopt(trim_threshold, 32 * MIB)
        mallopt(mmap_threshold, 16 * MIB)
        mallopt(arena_max, 1)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt


def _fail(code: int, message: str) -> int:
    printable = "".join(character if character.isprintable() else " " for character in message)
    print("error:", *printable.split(), file=sys.stderr)
    return code


def _summary(manifest: Manifest, destination: str) -> str:
    lines = [f"Wrote {spell_size(manifest.output_bytes)} to {destination}."]
    if (fidelity := manifest.fidelity) and fidelity.score_agreement is not None:
        lines.append(f"Score agreement {fidelity.score_agreement:.1%}.")
    elif fidelity:
        lines.append(f"Mean KL {fidelity.mean_kl:.4g}, top-1 agreement {fidelity.top1_agreement:.1%}.")
    if fidelity and fidelity.perplexity:
        base = f", its base's {fidelity.base_perplexity:,.1f}" if fidelity.base_perplexity else ""
        lines.append(f"Perplexity {fidelity.perplexity:,.1f}{base}.")
    return " ".join(lines) + "\n"
