"""Compile `compiled.c`. Installing does that; in a bare checkout, run this file, which stands alone."""

import hashlib
import os
import platform
import sys
from pathlib import Path

SOURCE = Path(__file__).with_name("compiled.c")
# A fused multiply-add would round once where numpy rounds twice.
FLAGS = ("-O3", "-ffp-contract=off", "-fno-trapping-math", "-shared", "-fPIC")


def library_path(folder: Path = SOURCE.parent) -> Path:
    """Its name holds the source's digest, so that a stale build is never loaded."""
    digest = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
    return folder / f"compiled-{digest}-{sys.platform}-{platform.machine()}.so"


def build(folder: Path = SOURCE.parent) -> Path | None:
    """None if there is no compiler that can build it."""
    import shlex
    import subprocess

    library = library_path(folder)
    draft = library.with_name(f"{os.getpid()}-{library.name}")
    try:
        subprocess.run([*shlex.split(os.environ.get("CC") or "cc"), *FLAGS, SOURCE, "-o", draft], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"The quantizer will use numpy, which is slower: {error}", file=sys.stderr)
        return None
    return draft.replace(library)


if __name__ == "__main__":
    sys.exit(build() is None)
