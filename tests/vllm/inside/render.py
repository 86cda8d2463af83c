"""The `vllm` command, for `vllm launch render` on a machine without a GPU."""

import without_vision_kernels  # noqa: F401
from no_engine import leave_the_engine_out
from vllm.entrypoints.cli.main import main

if __name__ == "__main__":
    leave_the_engine_out()
    main()
