"""What uses `relay` or `database` here runs on each store. `make interop` has PostgreSQL's turn."""

import pytest

from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import Role
from tests.support.postgres import running_postgres
from tests.support.relay import running_relay
from tests.support.roster import ADA, BO, CY


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


def pytest_generate_tests(metafunc):
    if "database" in metafunc.fixturenames:
        stores = ["sqlite", pytest.param("postgres", marks=pytest.mark.interop)]
        is_on_a_file = metafunc.definition.get_closest_marker("sqlite_only")
        metafunc.parametrize("database", stores[: 1 if is_on_a_file else 2], indirect=True)


@pytest.fixture
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None


@pytest.fixture
async def relay(tmp_path, database):
    async with running_relay(tmp_path / "relay", database=database) as running:
        yield running


@pytest.fixture
async def closed(tmp_path, database):
    """Ada owns it, Bo is an admin and Cy a member."""
    async with running_relay(tmp_path / "relay", ADA.key, database=database) as relay:
        ada = await relay.peer(ADA)
        await ada.publish(roster.add(BO.key, Role.ADMIN))
        await ada.publish(roster.add(CY.key))
        yield relay
