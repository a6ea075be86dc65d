import pytest

from upcall_train.training import training_matrix


@pytest.fixture(autouse=True)
def _reduce_augmentation(monkeypatch):
    monkeypatch.setattr(training_matrix, "_SYNTHETIC_WINDOWS", 500)
