import pytest

from tests.verdict.scenes import Voices


@pytest.fixture
def voices(data):
    return Voices(data / "speech/en_librispeech")
