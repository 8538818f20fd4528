"""Threads that share the parts of one short call of machine code.

Python's own ways to hand work to a thread take longer than a step of many environments does. Here the caller posts
tickets, and takes them too, so it never waits for a helper to wake. Helpers stay awake a moment for more.
"""

import ctypes
import platform
import threading
import time
import weakref
from functools import cache

import numpy as np
from llvmlite import ir

from toddle.lanes.llvm.code import INDEX, call, index, repeat
from toddle.lanes.llvm.machine import Function, MachineCode

_PART = ir.FunctionType(ir.VoidType(), [INDEX, INDEX])
_SERVE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_FUNCTION, _CONTEXT, _PATIENCE, _TICKETS, _UNFINISHED, _BOARD_SIZE = 0, 1, 2, 16, 32, 48
"""These are places on the board. The two counts each have a cache line."""
_LOOKS_A_SECOND = 5e7
"""A thread that waits looks at the board about so often."""
_NAP_SECONDS = 2e-5


class Part(Function):
    """Write `void part(int64 context, int64 ticket)`, whose context is the address of whole numbers of 64 bits."""

    def __init__(self) -> None:
        super().__init__(_PART.return_type, _PART.args)
        self.context, self.ticket = self.arguments

    def words(self, address: ir.Value, count: int) -> list[ir.Value]:
        """Read the first numbers at an address, such as the context."""
        builder = self.builder
        start = builder.inttoptr(address, INDEX.as_pointer())
        return [builder.load(builder.gep(start, [index(x)], source_etype=INDEX), typ=INDEX) for x in range(count)]

    def share(self, span: ir.Value, count: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Of `count` items, each ticket takes `span`. Return this ticket's first, and how many it has."""
        builder = self.builder
        left = builder.sub(count, first := builder.mul(self.ticket, span))
        return first, builder.select(builder.icmp_signed("<", left, span), left, span)


class Crew:
    """Up to `workers` threads, of which the caller is one. The others sleep after `patience` seconds without work.

    A virtual machine can take milliseconds to wake a core. So a crew that has the cores to itself should be patient.
    """

    def __init__(self, workers: int, patience: float = 1e-4) -> None:
        self.workers, self._serve = workers, _SERVE(_serving().address)
        self._board = np.zeros(_BOARD_SIZE, np.int64)
        self._board[_PATIENCE] = patience * _LOOKS_A_SECOND
        self._address, self._dismissed = self._board.ctypes.data, threading.Event()
        self._gates: list[threading.Lock] = []
        self._helpers: list[threading.Thread] = []
        self.close = weakref.finalize(self, _dismiss, self._helpers, self._gates, self._dismissed)

    def run(self, part: MachineCode, context: int, tickets: int) -> None:
        """Call a compiled `Part` once for each ticket."""
        if not tickets:
            return
        while len(self._gates) < min(self.workers, tickets) - 1:
            self._gates.append(gate := threading.Lock())
            helper = threading.Thread(target=_help, args=(gate, self._dismissed, self._board), daemon=True)
            helper.start()
            self._helpers.append(helper)
        self._board[_FUNCTION], self._board[_CONTEXT] = part.address, context
        _wake(self._gates[: tickets - 1])
        try:
            self._serve(self._address, tickets)
        finally:
            while self._board[_UNFINISHED]:
                time.sleep(_NAP_SECONDS)


def _wake(gates: list[threading.Lock]) -> None:
    for gate in gates:
        if gate.locked():
            gate.release()


def _help(gate: threading.Lock, dismissed: threading.Event, board: np.ndarray) -> None:
    serve, address = _SERVE(_serving().address), board.ctypes.data
    while gate.acquire() and not dismissed.is_set():
        serve(address, 0)


def _dismiss(helpers: list[threading.Thread], gates: list[threading.Lock], dismissed: threading.Event) -> None:
    dismissed.set()
    _wake(gates)
    for helper in helpers:
        if helper is not threading.current_thread():
            helper.join()


@cache
def _serving() -> MachineCode:
    """Compile `serve(board, tickets)`. With tickets it posts them, and returns as soon as all are done."""
    function = Function(ir.VoidType(), [INDEX.as_pointer(), INDEX])
    builder, (board, posted) = function.builder, function.arguments
    places = _FUNCTION, _CONTEXT, _PATIENCE, _TICKETS, _UNFINISHED
    part, context, looks, tickets, unfinished = (builder.gep(board, [index(x)], source_etype=INDEX) for x in places)
    full_patience = builder.load(looks, typ=INDEX)

    def is_positive(value: ir.Value) -> ir.Value:
        return builder.icmp_signed(">", value, index(0))

    def look(place: ir.Value) -> ir.Value:
        return builder.load_atomic(place, "acquire", 8, typ=INDEX)

    def take_one(place: ir.Value) -> ir.Value:
        return builder.atomic_rmw("sub", place, index(1), "acq_rel")

    def turn(values: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
        is_on_offer = is_positive(look(tickets))
        with builder.if_else(is_on_offer) as (taking, waiting):
            with taking, builder.if_then(is_positive(ticket := take_one(tickets))):
                address = builder.inttoptr(builder.load(part, typ=INDEX), _PART.as_pointer())
                builder.call(address, [builder.load(context, typ=INDEX), builder.sub(ticket, index(1))])
                take_one(unfinished)
            with waiting:
                _pause(builder)
        patience = builder.select(is_on_offer, full_patience, builder.sub(values[0], index(1)))
        is_done = builder.and_(is_caller, builder.not_(is_positive(look(unfinished))))
        return [patience], builder.and_(is_positive(patience), builder.not_(is_done))

    with builder.if_then(is_caller := is_positive(posted)):
        builder.store_atomic(posted, unfinished, "release", 8)
        builder.store_atomic(posted, tickets, "release", 8)
    repeat(builder, [full_patience], turn)
    builder.ret_void()
    return function.compile()


def _pause(builder: ir.IRBuilder) -> None:
    """Leave the core to another thread that shares it."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
