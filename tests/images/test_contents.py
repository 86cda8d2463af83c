"""Whom each image runs as, and what it holds."""

import pytest

pytestmark = pytest.mark.timeout(3600)


@pytest.mark.parametrize(
    ("image", "user", "unwanted"),
    [
        ("tryout-airflow", "50000", {"torch"}),
        ("tryout-cluster", "10001", {"airflow"}),
        ("tryout-quantizer", "10001", {"airflow"}),
        ("tryout-slim", "10001", {"airflow", "torch"}),
    ],
)
def test_an_image_is_whole_is_not_root_and_holds_nothing_heavy_that_it_does_not_need(
    new_container, image, user, unwanted
):
    container = new_container(image)
    assert (container.config["User"], container.output("id", "-u")) == (user, user)
    container.output("pip", "check")
    libraries = container.output("python", "-c", "import site; print(site.getsitepackages()[0])")
    packages = set(container.output("ls", libraries).split())
    assert "tryout" in packages
    assert not packages & unwanted


@pytest.mark.parametrize(("image", "usage"), [("tryout-quantizer", "--verify"), ("tryout-slim", "profile")])
def test_its_entrypoint_is_its_command(new_container, image, usage):
    container = new_container(image)
    assert usage in container.output(*container.command(arguments=["--help"]))


def test_the_build_is_given_only_what_the_wheel_is_made_from(new_container):
    copied = {path.name for path in (new_container("tryout-slim").root / "source").iterdir()}
    assert copied == {
        "README.md",
        "dags",
        "include",
        "plugins",
        "pyproject.toml",
        "quantize_image",
        "requirements.txt",
    }


def test_the_quantizer_has_its_compiled_kernel(new_container):
    ask = "from tryout_quantizer.kernels.compiled import library; print(library() is not None)"
    assert new_container("tryout-quantizer").output("python", "-c", ask) == "True"


def test_the_quantizers_torch_asks_for_no_compiler(new_container):
    ask = "from torch._native.common_utils import check_native_jit_disabled as is_off; print(is_off())"
    assert new_container("tryout-quantizer").output("python", "-c", ask) == "True"
