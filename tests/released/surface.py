"""Write down all that programs can rely on: `python -m tests.released.surface [FOLDER]`.

With no folder it records a release, here. The Python names are those that are recorded already, and those
that an `__all__` declares. It needs a process of its own, since importing Airflow takes over logging.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import get_type_hints
from unittest import mock

import typer
from pydantic import TypeAdapter

from tests.released import python_names

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def read(folder):
    lines = (folder / "python.txt").read_text().splitlines()
    documents = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    return documents | {"python": dict(line.split(" ", 1) for line in lines)}


def write(folder):
    import tryout
    from tryout.settings import Settings

    released = read(HERE)
    declared = [python_names.with_members(f"tryout:{name}") for name in getattr(tryout, "__all__", ())]
    for module in ("tryout.provider.hooks", "tryout.provider.operators"):  # they need Airflow
        declared += [python_names.with_members(f"{module}:{name}") for name in import_module(module).__all__]
    names = python_names.describe(sorted(set(released["python"]).union(*declared)))
    (folder / "python.txt").write_text("".join(f"{name} {what}\n" for name, what in names.items()))
    documents = {
        "commands": dict(_commands()),
        "dags": dict(_dags()),
        "packaging": _packaging(released["packaging"]["modules"]),
        "settings": Settings.model_json_schema() | {"prefix": Settings.model_config["env_prefix"]},
        **dict(_openapi_documents()),
    }
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")


def _commands():
    from tryout.cli.main import app
    from tryout_quantizer.cli import build_parser
    from tryout_runtime.cli import parse_arguments

    yield from _typer_commands("tryout", typer.main.get_command(app))
    yield "tryout-quantize", _argparse_command(build_parser())
    with mock.patch.object(argparse.ArgumentParser, "parse_args", lambda parser: parser):
        yield "tryout-runtime", _argparse_command(parse_arguments())


def _typer_commands(name, command):
    types, inputs = get_type_hints(command.callback) if command.callback else {}, []
    for given in command.params:
        schema = TypeAdapter(types.get(given.name, bool)).json_schema()
        limits = {"minimum": given.min, "maximum": given.max, "variable": given.envvar}
        flags = [flag for flag in given.opts + given.secondary_opts if flag.startswith("-")]
        inputs.append((flags, given.required, given.default, _with(schema, limits)))
    yield name, _command(inputs)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _typer_commands(f"{name} {word}", inner)


def _argparse_command(parser):
    return _command(
        (
            given.option_strings,
            given.required,
            given.default,
            _with({}, {"enum": given.choices and list(given.choices), "values": given.nargs}),
        )
        for given in parser._actions
    )


def _with(schema, more):
    return schema | {key: value for key, value in more.items() if value is not None}


def _command(inputs):
    """As the schema of an object, whose fields are the flags and the places of the arguments."""
    command, place = {"properties": {}, "required": [], "$defs": {}}, 0
    for flags, required, default, schema in inputs:
        place += not flags
        names = flags or [f"argument {place}"]
        command["$defs"] |= schema.pop("$defs", {})
        command["properties"] |= dict.fromkeys(names, schema if required else schema | {"default": default})
        command["required"] += names[:required]
    return command


def _dags():
    from airflow.sdk import DAG

    for path in sorted((ROOT / "dags").glob("*.py")):
        with mock.patch.object(DAG, "__enter__", autospec=True, side_effect=DAG.__enter__) as entered:
            runpy.run_path(str(path))
        (dag,) = entered.call_args.args
        boxes = {name: dag.params.get_param(name).dump() for name in dag.params}
        conf = {
            "properties": {name: box["schema"] | {"default": box["value"]} for name, box in boxes.items()},
            "required": [name for name, box in boxes.items() if "null" not in box["schema"]["type"]],
        }
        yield dag.dag_id, {"tasks": sorted(dag.task_ids), "conf": conf}


def _packaging(modules):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {
        "scripts": sorted(project["scripts"]),
        "extras": sorted(project["optional-dependencies"]),
        "modules": list(filter(_runs_as_a_program, modules)),
    }


def _runs_as_a_program(module):
    """With `python -m`. One that has moved is tested by running it."""
    spec = find_spec(module)
    if spec and spec.submodule_search_locations:
        return find_spec(f"{module}.__main__") is not None
    code = spec and spec.loader.get_code(module)
    return bool(code) and "__main__" in code.co_consts


def _openapi_documents():
    from tryout.settings import load_settings
    from tryout.web.app import app
    from tryout.web.standalone import standalone_app

    yield "openapi", app.openapi()
    (mounted,) = (route.app for route in standalone_app(load_settings()).routes if hasattr(route, "routes"))
    yield "openapi-serve", mounted.openapi()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"AIRFLOW_HOME": home, "TRYOUT_HOME": home}
        write(Path(sys.argv[1]) if sys.argv[1:] else HERE)
