import pytest

import hansa


@pytest.fixture(autouse=True)
def default_threads():
    yield
    hansa.set_num_threads(0)
