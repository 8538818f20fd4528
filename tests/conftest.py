import gc
import multiprocessing.forkserver
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings

from toddle.core.garbage import collecting_seldom
from toddle.engines.gym import engine as gym_engine

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")

if "PYTEST_XDIST_WORKER" not in os.environ:
    # All of a run's processes share one new cache, which is removed as this process ends.
    _cache = tempfile.TemporaryDirectory(prefix="toddle-cache-", ignore_cleanup_errors=True)
    os.environ["TODDLE_CACHE"] = _cache.name

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    """Collect garbage as seldom as the command line does, also while the tests are imported."""
    stack = ExitStack()
    stack.enter_context(collecting_seldom())
    config.add_cleanup(stack.close)


@pytest.fixture(autouse=True, scope="module")
def lasting_objects_frozen():
    """Otherwise each full collection would search all that the libraries and earlier modules keep."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def quick_simulator(request, monkeypatch):
    """The CUDA simulator polls its threads in a busy loop, which starves them. Here it waits for each."""
    if "cuda" in request.node.nodeid and find_spec("numba_cuda"):
        from numba.cuda.simulator.kernel import BlockThread

        monkeypatch.setattr(BlockThread, "is_alive", lambda thread: thread.join(0.01) or Thread.is_alive(thread))


@pytest.fixture(scope="session")
def forkserver():
    """Make processes that have the libraries loaded, which takes a new worker most of a second."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["forked_workers"])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in gym_engine._ONE_THREAD.items():
            patch.setenv(name, value)
        multiprocessing.forkserver.ensure_running()
    return context


@pytest.fixture(autouse=True, scope="module")
def quick_workers(request):
    """The gym engine forks its workers, but in modules that are about workers and set `NEW_WORKERS`."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux" and not hasattr(request.module, "NEW_WORKERS"):
            forking = partial(gym_engine.ProcessPoolExecutor, context=request.getfixturevalue("forkserver"))
            patch.setattr(gym_engine, "ProcessPoolExecutor", forking)
        yield


@pytest.fixture
def shared():
    """The folder of outside data that lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the published data is not beside this checkout")
    return folder
