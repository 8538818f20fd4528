import gc
import multiprocessing.forkserver
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from threading import Thread, current_thread

import pytest
from hypothesis import settings

from toddle.engines import choose
from toddle.engines.compiled import burst, native
from toddle.engines.gym import engine as gym_engine
from toddle.engines.gym import player
from toddle.engines.gym.inline import InlineGymEngine
from toddle.experiments import payoff, reference_episodes
from toddle.lanes import cache
from toddle.tasks.trial import episodes

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle threads would spin in each process that a test starts.

if "PYTEST_XDIST_WORKER" not in os.environ:
    # All of a run's processes share one new cache, which is removed as this process ends.
    _cache = tempfile.TemporaryDirectory(prefix="toddle-cache-", ignore_cleanup_errors=True)
    os.environ["TODDLE_CACHE"] = _cache.name

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

gc.disable()  # Importing and tracing make many objects, and nearly all stay alive. See `garbage_collected`.


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def garbage_collected():
    """Collect cycles once for each module, and never again search what the libraries and earlier modules keep."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def brief_trial(request):
    """Checks that play until their time is up play their fewest episodes, as on a slow machine.

    In modules that set `FULL_TRIAL`, a new task's trial and a run's reference episodes take their usual time.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(player, "_FIRST_SECONDS", 0.005)
        if not hasattr(request.module, "FULL_TRIAL"):
            patch.setattr(episodes, "_EPISODE_SECONDS", 0)
            patch.setattr(episodes, "_ALL_SECONDS", 0)
            patch.setattr(reference_episodes, "_SECONDS", 0)
        yield


@pytest.fixture(autouse=True, scope="module")
def always_worth_compiling(request):
    """Tests' jobs are tiny, and mean the compiled engine. `auto` weighs them only in modules that set `WEIGHING`."""
    with pytest.MonkeyPatch.context() as patch:
        if not hasattr(request.module, "WEIGHING"):
            patch.setattr(payoff, "_weighed", lambda *_: choose.Worth.A_POOL)
        yield


@pytest.fixture(autouse=True, scope="module")
def quick_disk(request):
    """Nothing waits for the disk. Only in modules about caching does a write trim the cache, or look for edits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        if "cache" not in request.path.name:
            patch.setattr(cache, "_trim", lambda _: None)
            patch.setattr(cache, "_source", lambda: cache._IMPORTED_SOURCE)
        yield


_bursts = {}


@pytest.fixture(autouse=True, scope="module")
def bursts_written_once(request):
    """Runs of one network on one native task share their machine code, but in the tests of engines and lanes.

    The cache spares only LLVM's work. Writing the code again would take longer than the rest of a small run.
    """

    def compile_once(task, dynamics, variant):
        if not task.native:
            return burst.compile_burst(task, dynamics, variant)
        encoded = map(cache.encoded, (dynamics.reset, dynamics.observe, dynamics.step, dynamics.finish))
        programs = tuple((text, *tables) for text, tables in encoded)
        key = programs, variant, repr((task.input_space, task.action_space, task.spec.mask)), burst._width
        if key not in _bursts:
            _bursts[key] = burst.compile_burst(task, dynamics, variant)
        return _bursts[key]

    with pytest.MonkeyPatch.context() as patch:
        if not {"engines", "lanes"} & set(request.path.relative_to(Path(__file__).parent).parts):
            patch.setattr(native, "compile_burst", compile_once)
        yield


@pytest.fixture
def blank_figures(monkeypatch):
    """A report's figures are built, but their files show nothing. Drawing takes most of a report's time."""
    from matplotlib.figure import Figure

    from toddle.report import build, files

    def write_blank(plot, folder):
        return files.write_plot(replace(plot, figure=Figure((1, 1))), folder)

    monkeypatch.setattr(build, "write_plot", write_blank)


@pytest.fixture
def no_cache(monkeypatch):
    """Hundreds of programs that are each compiled once would push the others out of the cache."""
    monkeypatch.setenv("TODDLE_CACHE", "off")


@pytest.fixture(autouse=True)
def quick_simulator(request, monkeypatch):
    """The CUDA simulator starts a Python thread for each of a block's, and polls them in a busy loop.

    Only a warp's threads wait for one another. Here they are joined, and all others run one after another.
    """
    if "cuda" not in request.node.nodeid or not find_spec("numba_cuda"):
        return
    from numba.cuda.simulator.kernel import BlockManager, BlockThread, Dim3

    from toddle.engines.compiled.warp import THREADS

    def run(block, place, *arguments):
        if block._block_dim[0] == THREADS:
            return side_by_side(block, place, *arguments)
        current_thread().blockIdx = Dim3(*place)
        for number in range(block._block_dim[0]):
            current_thread().threadIdx = Dim3(number, 0, 0)
            block._f(*arguments)
        return None

    side_by_side = BlockManager.run
    monkeypatch.setattr(BlockManager, "run", run)
    monkeypatch.setattr(BlockThread, "is_alive", lambda thread: thread.join(0.01) or Thread.is_alive(thread))


@pytest.fixture(scope="session")
def forkserver():
    """Make processes that have the libraries loaded, which takes a new worker most of a second."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["forked_workers"])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in gym_engine.ONE_THREAD.items():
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
def without_workers(monkeypatch):
    """The gym engine plays in this process, which spares each run the start of a worker."""
    usual = choose.engine_class
    monkeypatch.setattr(choose, "engine_class", lambda name: InlineGymEngine if name == "gym" else usual(name))


@pytest.fixture
def narrow_lanes(monkeypatch):
    """Few lanes compile far sooner. engines/test_native.py shows that their number changes no bit."""
    monkeypatch.setattr("toddle.engines.compiled.burst._width", lambda *_: 4)


@pytest.fixture
def shared():
    """The folder of outside data that lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the published data is not beside this checkout")
    return folder
