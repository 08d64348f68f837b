from itertools import count

import pytest

from tests.feature_extractor.traces import Result, pcap


@pytest.fixture
def save(tmp_path):
    """Writes bytes, or packets as a pcap, to a new file."""
    numbers = count()

    def save(content, name=None, **options):
        path = tmp_path / (name or f"capture-{next(numbers)}")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else pcap(content, **options))
        return path

    return save


@pytest.fixture
def extract(save):
    return lambda content, **options: Result(save(content, **options))


@pytest.fixture
def snapshots(save):
    return lambda content: Result(save(content), final_only=False)
