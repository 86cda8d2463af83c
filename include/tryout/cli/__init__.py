"""The `tryout` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc

# Imports make many objects and no garbage. At the usual 700, looking for it takes a quarter of a start.
gc.set_threshold(50_000)
