import shlex

import pytest

from tests.support.programs import run, variables_for


@pytest.fixture
async def ada(relay):
    return await relay.peer()


@pytest.fixture
def buzz(relay, ada):
    def call(line, stdin=b"", who=ada.identity, **variables):
        variables = variables_for(who, relay.address) | variables
        return run("buzz", *shlex.split(line), stdin=stdin, **variables)

    return call
