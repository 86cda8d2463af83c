"""From a git URL, with no extra, into an empty environment."""

import shlex
import shutil

import pytest

from tests.documented import commands_under
from tests.environments import CHECKOUT, new_environment, run, succeed
from tests.known_server import running_known_server
from tests.tiny_models import make_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A repository of its own, since the checkout may have no history, or changes that are not committed."""
    repository = tmp_path_factory.mktemp("repository")
    for folder in ("dags", "include", "plugins", "quantize_image"):
        shutil.copytree(CHECKOUT / folder, repository / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / file, repository)
    git = ("git", "-c", "user.name=tests", "-c", "user.email=tests@localhost", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "--message=All"]):
        succeed(*git, *step, cwd=repository)
    pinned = f"--constraint={CHECKOUT / 'requirements.txt'}"
    (command,) = commands_under("installing.md", "From a git URL")
    requirement = shlex.split(command)[-1].replace("/path/to/tryout", str(repository))
    return new_environment(tmp_path_factory.mktemp("client"), pinned, requirement)


def test_it_has_no_airflow_and_no_torch(client):
    (libraries,) = client.parent.glob("lib/python*/site-packages")
    assert {"airflow", "torch", "tryout"} & {path.name for path in libraries.iterdir()} == {"tryout"}


def test_it_has_the_public_python_names(client):
    code = "from tryout import *; print(connect.__name__, TryoutApi.wait.__name__)"
    assert succeed(client / "python", "-c", code).stdout == "connect wait\n"


def test_it_checks_a_model_and_stresses_a_server(client, tmp_path):
    plan = succeed(client / "tryout", "check", make_model(tmp_path), "--json").json
    assert plan["architecture"] == "LlamaForCausalLM"
    with running_known_server() as server:
        server.answer = lambda _: "A short reply."
        report = succeed(client / "tryout", "stress", server.url, "--model=m", "--requests=2", "--json").json
    assert (report["requests"], report["failed"]) == (2, 0)


def test_it_scores_a_server_on_the_built_in_suite(client):
    with running_known_server() as server:
        server.answer = lambda _: "Paris"
        (result,) = succeed(client / "tryout", "eval", "basics", "m", "--url", server.url, "--json").json
    assert (result["passed"], result["items"]) == (1, 40)


def test_a_command_that_needs_more_names_the_extra(client, tmp_path):
    result = run(client / "tryout", "up", env={"TRYOUT_HOME": str(tmp_path)})
    assert (result.returncode, "with the extra `all`" in result.stderr) == (1, True)
