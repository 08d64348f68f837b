"""Fixtures for real servers. A conftest imports the ones that its tests use."""

import secrets

import psycopg
import pytest

from benchmarks.postgres import postgres_programs, postgres_server


@pytest.fixture(scope="session")
def postgres():
    programs = postgres_programs()
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server(programs, durable=False) as url:
        yield url


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres}/{name}"
