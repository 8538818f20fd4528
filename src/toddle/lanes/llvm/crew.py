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
_FUNCTION, _CONTEXT, _TICKETS, _UNFINISHED, _BOARD_SIZE = 0, 1, 16, 32, 48
"""These are places on the board. The two counts each have a cache line."""
_PATIENCE = 5000
"""So many looks at the board take about a tenth of a millisecond."""
_NAP_SECONDS = 2e-5


class Crew:
    """Calls `void part(int64 context, int64 ticket)` once for each ticket, on up to `workers` threads."""

    def __init__(self, part: MachineCode, context: int, tickets: int, workers: int) -> None:
        self._part, self._tickets, self._serve = part, tickets, _SERVE(_serving().address)
        self._board = np.zeros(_BOARD_SIZE, np.int64)
        self._board[[_FUNCTION, _CONTEXT]] = part.address, context
        self._address, dismissed = self._board.ctypes.data, threading.Event()
        self._gates = [threading.Lock() for _ in range(min(workers, tickets) - 1)]
        helpers = [threading.Thread(target=_help, args=(x, dismissed, self._board), daemon=True) for x in self._gates]
        for helper in helpers:
            helper.start()
        self.close = weakref.finalize(self, _dismiss, helpers, self._gates, dismissed)

    def run(self) -> None:
        _wake(self._gates)
        try:
            self._serve(self._address, self._tickets)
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
    part, context, tickets, unfinished = (
        builder.gep(board, [index(place)], source_etype=INDEX) for place in (_FUNCTION, _CONTEXT, _TICKETS, _UNFINISHED)
    )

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
        patience = builder.select(is_on_offer, index(_PATIENCE), builder.sub(values[0], index(1)))
        is_done = builder.and_(is_caller, builder.not_(is_positive(look(unfinished))))
        return [patience], builder.and_(is_positive(patience), builder.not_(is_done))

    with builder.if_then(is_caller := is_positive(posted)):
        builder.store_atomic(posted, unfinished, "release", 8)
        builder.store_atomic(posted, tickets, "release", 8)
    repeat(builder, [index(_PATIENCE)], turn)
    builder.ret_void()
    return function.compile()


def _pause(builder: ir.IRBuilder) -> None:
    """Leave the core to another thread that shares it."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
