import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.harness.server import Server

pytest.register_assert_rewrite("tests.integration.ops.paddle_cases", "tests.support.common")

# It imports tests.support.common, which must be registered first.
from tests.support.fault_points import FaultPoints  # noqa: E402


def shared_server(tmp_path_factory, tuning):
    with Server(
        tmp_path_factory.mktemp("cache"), "--tuning", tuning, "--max-memory=8GiB"
    ) as server:
        yield server
        assert server.stop() == 0
        assert "is excluded from" not in server.log(), "a tactic gave a wrong result"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    yield from shared_server(tmp_path_factory, "blocking")


@pytest.fixture(scope="session")
def untuned_server(tmp_path_factory):
    yield from shared_server(tmp_path_factory, "off")


@pytest.fixture(params=["server", "untuned_server"])
def either_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def cache_dir(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start(cache_dir):
    """Starts servers of the test's own, all on one cache folder."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Server(cache_dir, *flags, **options))


@pytest.fixture
def points():
    """The fault points of servers that are started with `env=points.env`."""
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield FaultPoints(Path(folder))


@pytest.fixture(scope="session")
def tools():
    """The folder of the programs of tests/environment.yml."""
    script = 'source scripts/lib/environment.sh; ensure_environment "$ROOT/tests/environment.yml"'
    prefix = subprocess.check_output(["bash", "-euc", script], cwd=Path(__file__).parents[2])
    return Path(prefix.decode().strip()) / "bin"


@pytest.fixture(scope="session")
def real_models():
    if not os.environ.get("OPSERVE_TEST_MODELS"):
        pytest.skip("OPSERVE_TEST_MODELS does not name a folder of real models")
    return Path(os.environ["OPSERVE_TEST_MODELS"])


def export_models(folder, **env):
    script = Path(__file__).with_name("export_paddle_models.py")
    subprocess.run([sys.executable, script, folder], env=os.environ | env, check=True)
    return folder


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Models that Paddle 2 has exported, each with an input and Paddle's output."""
    return export_models(tmp_path_factory.mktemp("paddle2"), PYTHONPATH=f"{sys.prefix}/paddle2")


@pytest.fixture(scope="session")
def exported_by_paddle3(tmp_path_factory):
    return export_models(tmp_path_factory.mktemp("paddle3"))
