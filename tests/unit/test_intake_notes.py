"""What intake passes over reaches the submitter."""

import shutil

import pytest

from tests.hub_server import running_hub
from tests.tiny_models import make_model, save_adapter
from tryout.cli.reports import say_record
from tryout.domain.errors import RefusedError
from tryout.registry.records import get_record
from tryout.services import Services
from tryout.settings import Settings
from tryout.workflows.attempt import Job
from tryout.workflows.register import pin_source


@pytest.fixture
def take_in(registry, submit, tmp_path, monkeypatch):
    def take_in(folder):
        hub.add("t/tuned", folder)
        attempt = submit("t/tuned")
        services = Services(Settings(), registry, None, None, None)
        pin_source(Job(services, attempt, get_record(registry, attempt.submission_id)))
        return get_record(registry, attempt.submission_id)

    with running_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.add("t/base", make_model(tmp_path / "base"))
        yield take_in


@pytest.fixture
def adapter(take_in, tmp_path):
    return save_adapter(tmp_path / "adapter", tmp_path / "base", base_model_name_or_path="t/base")


def test_a_value_head_beside_an_adapter_is_on_the_record(take_in, adapter, capsys):
    (adapter / "value_head.safetensors").write_text("unread")
    record = take_in(adapter)
    assert [note[:40] for note in record.model.notes] == ["The value head in value_head.safetensors"]
    say_record(record)
    assert "value_head.safetensors" in capsys.readouterr().out


def test_a_repository_with_an_adapter_and_its_base_is_refused(take_in, adapter, tmp_path):
    shutil.copytree(tmp_path / "base", adapter, dirs_exist_ok=True)
    with pytest.raises(RefusedError, match="the adapter is not merged"):
        take_in(adapter)
