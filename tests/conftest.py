import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from varde_jax.backend.fused import machine
from varde_jax.backend.jaxprs import Unsupported
from varde_jax.engine import programs

# Several processes share a card, and those that tests start find a clone that is not installed.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")])
)

# Tracing makes many long-lived objects, which the collector would otherwise scan again and again.
gc.set_threshold(50_000, 20, 100)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="also run the full-size checks against reference figures"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="full size: run with --full"))


@pytest.fixture(autouse=True, scope="module")
def _release_programs():
    """Compiled programs use up a process's memory mappings, and tests also compile outside the library."""
    yield
    programs.make_room()


@pytest.fixture
def on_the_cpu():
    """For a test of what a CPU does, on a machine that may have a card."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def no_llvm(monkeypatch):
    """A function after whose call there are no kernels, so that "auto" takes XLA."""

    def host():
        raise Unsupported("this machine")

    return lambda: monkeypatch.setattr(machine, "host", host)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles a program."""
    events = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            events.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
