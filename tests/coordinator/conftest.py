from contextlib import closing

import pytest

from coordinator.database import Database
from tests.servers import postgres, postgres_url

__all__ = ["postgres", "postgres_url"]


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'coordinator.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        yield database
