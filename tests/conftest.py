import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from runner.cli.main import main
from tests.support.agent_clis import hide_other_clis
from tests.support.containers import docker, open_folder  # noqa: F401 (fixtures)
from tests.support.desktops import fake_docker  # noqa: F401 (a fixture)
from tests.support.endpoint import Endpoint
from tests.support.harbor import bubblewrap, trial  # noqa: F401 (fixtures)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Tests leave the user's cache alone. Setting HARNESSGRID_TEST_CACHE keeps theirs between runs."""
    os.environ["HARNESSGRID_CACHE"] = os.environ.get("HARNESSGRID_TEST_CACHE") or str(
        tmp_path_factory.mktemp("cache")
    )


@pytest.fixture(scope="session", autouse=True)
def agent_clis(tmp_path_factory):
    hide_other_clis(tmp_path_factory.mktemp("clis"))


@dataclass
class Done:
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """The command line in this process, which saves importing LiteLLM for each command."""

    def invoke(*arguments, status=0):
        returned = main([str(argument) for argument in arguments])
        done = Done(*capsys.readouterr())
        assert returned == status, done.out + done.err
        return done

    return invoke


@pytest.fixture
def endpoint():
    with Endpoint() as served:
        yield served
