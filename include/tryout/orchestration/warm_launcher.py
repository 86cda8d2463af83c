"""Run an Airflow command with Tryout's imports already made.

LocalExecutor forks each task from the scheduler, so a task inherits them and starts seconds sooner.
"""

import gc
import inspect
import pkgutil
from importlib import import_module

from airflow.__main__ import main

from tryout import orchestration
from tryout.registry.tables import Row

if __name__ == "__main__":
    gc.disable()  # imports make a million objects and no garbage
    for module in pkgutil.iter_modules(orchestration.__path__):
        import_module(f"{orchestration.__name__}.{module.name}")
    # The Amazon provider inspects the stack for each client, and the first inspection indexes every module.
    inspect.stack()
    Row.registry.configure()
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    main()
