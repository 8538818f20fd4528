"""Objects that hold real environments from one call to the next, each in a worker of its own or all in this process.

A pool would give a call to any worker, and takes most of a millisecond to do so. A pipe to each worker does neither.
"""

import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn, Protocol

import cloudpickle
from loky.backend import get_context
from loky.backend.utils import kill_process_tree

from toddle.core.errors import InputError, RunError, ToddleError
from toddle.core.mujoco_library import no_mujoco_log
from toddle.engines.gym import guardian, worker
from toddle.engines.gym.engine import ONE_THREAD, WAIT_SECONDS, WorkersFolder
from toddle.engines.gym.player import blaming_the_environment
from toddle.tasks.task import Task

_CLOSING_SECONDS = 5.0

type Maker = Callable[[Task], Any]
"""Makes an object that has a `close` method."""


class Hosts(Protocol):
    def call(self, method: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method of the first objects, each with its own arguments, and return the results."""

    def close(self) -> None: ...


class InlineHosts:
    def __init__(self, task: Task, makers: Sequence[Maker]) -> None:
        with ExitStack() as opened, blaming_the_environment():
            opened.enter_context(no_mujoco_log())
            self._objects = [opened.enter_context(closing(make(task))) for make in makers]
            self._opened = opened.pop_all()

    def call(self, method: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        with blaming_the_environment():
            return [getattr(held, method)(*call) for held, call in zip(self._objects, calls, strict=False)]

    def close(self) -> None:
        self._opened.close()


class WorkerHosts:
    """After Ctrl-C or an environment's error it can be called again. After a worker's death it is closed."""

    def __init__(self, task: Task, makers: Sequence[Maker]) -> None:
        pickled, self._name = cloudpickle.dumps(task), task.spec.name
        self._folder, self._workers = WorkersFolder(), dict[Connection, Any]()
        self._busy: set[Connection] = set()
        self._broken: str | None = None
        """Why the workers cannot be called again."""
        try:
            self._folder.guard()
            for _ in makers:
                ours, theirs = get_context("loky").Pipe()
                with theirs:
                    self._workers[ours] = _start_process(theirs, pickled, self._folder.path)
            self._exchange(makers)
        except BaseException:
            self.close()
            raise

    def call(self, method: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        return self._exchange([(method, call) for call in calls])

    def close(self) -> None:
        with self._folder:
            if self._busy and self._workers:
                guardian.ask_to_close(self._folder.path)
            for pipe in self._workers:
                with suppress(OSError), pipe:  # A forked process may hold a copy, so closing is not enough.
                    if not self._busy and not self._broken:
                        pipe.send_bytes(b"")
            while self._workers:
                _, process = self._workers.popitem()
                process.join(0 if self._busy else _CLOSING_SECONDS)
                if process.is_alive():
                    kill_process_tree(process)

    def _exchange(self, messages: Sequence[Any]) -> list[Any]:
        if self._broken:
            raise RunError(self._broken)
        try:
            pickled = [cloudpickle.dumps(message) for message in messages]
        except Exception as error:
            raise InputError(f"This cannot be sent to worker processes ({error}). Use workers=1.") from None
        self._replies()  # Those to a call that was interrupted are of no use.
        pipes = list(self._workers)[: len(messages)]
        for pipe, message in zip(pipes, pickled, strict=True):
            self._transfer(pipe, message)
        replies = self._replies()
        results = [pickle.loads(replies[pipe]) for pipe in pipes]
        for result in results:
            if isinstance(result, ToddleError):
                raise result
        return results

    def _replies(self) -> dict[Any, bytes]:
        replies = {}
        while self._busy:
            for pipe in wait(list(self._busy), WAIT_SECONDS):
                replies[pipe] = self._transfer(pipe)
        return replies

    def _transfer(self, pipe: Any, message: bytes | None = None) -> Any:
        """Send a message, or without one receive the reply."""
        with _ctrl_c_put_off():
            self._broken = "A message to a worker was cut short. Make the environments again."
            try:
                reply = pipe.recv_bytes() if message is None else pipe.send_bytes(message)
            except EOFError, OSError:
                self._mourn(self._workers[pipe])
            self._busy ^= {pipe}
            self._broken = None
        return reply

    def _mourn(self, process: Any) -> NoReturn:
        process.join(_CLOSING_SECONDS)
        cause = "\n".join([*self._folder.crashes(), f"Its exit code was {process.exitcode}."])
        self._broken = f"A worker died while playing {self._name}.\n{cause}"
        self.close()
        raise RunError(self._broken) from None


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """Half a message would spoil its pipe. Only the main thread hears Ctrl-C."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    heard: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if heard:
            signal.raise_signal(signal.SIGINT)


def _start_process(*arguments: Any) -> Any:
    """loky's processes start clean on every platform, and a script that uses them needs no `__main__` guard."""
    process = get_context("loky").Process(target=_serve, args=arguments, env=ONE_THREAD)
    process.start()
    return process


def _serve(pipe: Connection, pickled_task: bytes, folder: str) -> None:
    """Run a worker until an empty message. The first message makes its object, and each later one calls that."""
    worker.start(pickled_task, folder)
    held = None
    with closing(worker), suppress(EOFError, OSError):
        while message := pipe.recv_bytes():
            try:
                with blaming_the_environment():
                    if held is None:
                        task = worker.own_task()
                        held, result = worker.opened.enter_context(closing(pickle.loads(message)(task))), None
                    else:
                        method, arguments = pickle.loads(message)
                        result = getattr(held, method)(*arguments)
            except ToddleError as error:
                result = error
            pipe.send_bytes(_pickled(result))


def _pickled(result: Any) -> bytes:
    with suppress(Exception):  # This is quicker, but fails on a class of the user's script.
        return pickle.dumps(result)
    try:
        return cloudpickle.dumps(result)
    except Exception as error:
        return pickle.dumps(RunError(f"What the environment gave cannot leave its worker ({error}). Use workers=1."))
