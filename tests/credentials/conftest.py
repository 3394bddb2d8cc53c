import pytest
from credentials.keyed import keyed_world


@pytest.fixture
def world(box):
    with keyed_world(box) as made:
        yield made
