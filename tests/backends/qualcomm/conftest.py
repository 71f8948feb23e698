import pytest

from tests.backends.qualcomm.rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)
