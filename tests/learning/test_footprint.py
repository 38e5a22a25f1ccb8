import pytest

from stream_lr.errors import SettingsError
from stream_lr.learning import footprint as memory
from stream_lr.settings.model import ModelSettings


@pytest.fixture(autouse=True)
def container_of_1_gb(tmp_path, monkeypatch):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limit").write_text("1000000000\n")
    monkeypatch.setattr(
        memory, "_CONTAINER_LIMITS", [tmp_path / name for name in ("absent", "unlimited", "limit")]
    )


def test_refuses_what_cannot_fit():
    memory.check_memory(ModelSettings(window=1_000_000))
    with pytest.raises(SettingsError, match=r"there is 1\.0 GB.*--window"):
        memory.check_memory(ModelSettings(window=1_000_000_000))
    with pytest.raises(SettingsError, match="285 or more terms"):
        memory.check_memory(ModelSettings(window=1_000_000, features=tuple("abcdefghij"), degree=3))


def test_warns_when_only_many_keys_would_not_fit(caplog):
    memory.check_memory(ModelSettings(model_per="store", window=100_000, max_keys=5))
    assert not caplog.text
    memory.check_memory(ModelSettings(model_per="store", window=100_000))
    assert "--max-keys" in caplog.text
