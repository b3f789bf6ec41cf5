import pytest

from tests.profiling import models


@pytest.fixture
def model(tmp_path):
    return models.saved(tmp_path, models.convolutional())
