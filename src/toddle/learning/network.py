"""A network that is being trained. It computes the same function as a `Policy` with its genome and scaling."""

import ctypes
from collections.abc import Iterable

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.lanes.llvm.crew import Crew
from toddle.lanes.llvm.layout import aligned_zeros
from toddle.learning.kernels import MOMENTUM, SQUARES, TILE, Head, Memory, Pass, PassContext, compile_adam, compile_pass
from toddle.policy.architecture import Architecture
from toddle.policy.scaling import Scaling
from toddle.search.state import Stateful, fields

_SMALLEST_SHARD, _MOST_SHARDS = 4 * TILE, 16
_WORTH_A_THREAD = 400_000
"""So many multiply-adds take a few times as long as handing them to another thread."""
_ADAM = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64)


class Network(Stateful):
    """A network with its optimiser. `head` makes its results, and `loss` its gradients.

    A minibatch is cut into shards by its size alone, and their gradients are summed in order. So the number of threads
    cannot change a result.
    """

    checkpoint_fields = fields("parameters", "averages", "steps")

    def __init__(self, architecture: Architecture, parameters: Floats, head: Head, loss: Head, crew: Crew) -> None:
        """`parameters` is a genome, followed by any free parameters."""
        self.architecture, self._head, self._loss, self._crew = architecture, head, loss, crew
        self._memory = memory = Memory(architecture, len(parameters) - architecture.size)
        self._parameters, self._averages = aligned_zeros(memory.total_size), aligned_zeros(2, memory.size)
        self._transposes = memory.transposes(self._parameters)
        self._forward = compile_pass(architecture, memory.free, head, learns=False)
        self._backward = compile_pass(architecture, memory.free, loss, learns=True)
        self._adam = compile_adam(memory.size)
        self._scratch: dict[Pass, Floats] = {}
        self.parameters, self.steps = parameters, 0

    @property
    def parameters(self) -> Floats:
        return self._parameters[self._memory.places]

    @parameters.setter
    def parameters(self, values: Floats) -> None:
        self._parameters[self._memory.places] = values
        self._transpose()

    @property
    def averages(self) -> Floats:
        """Adam's averages of the gradients and of their squares, shape (2, parameters)."""
        return self._averages[:, self._memory.places]

    @averages.setter
    def averages(self, values: Floats) -> None:
        self._averages[:, self._memory.places] = values

    def apply(self, observations: Floats, scaling: Scaling, given: Floats) -> Floats:
        """Return the head's results, shape (samples, results). A row of `observations` may go on after the inputs."""
        count = len(observations)
        results = np.empty((count, self._head.results), np.float32)
        samples = _Samples(self.architecture, observations, scaling, given, self._head)
        self._run(self._forward, samples, results, np.arange(count), TILE, count * self.architecture.size)
        return results

    def descend(
        self,
        observations: Floats,
        scaling: Scaling,
        given: Floats,
        minibatches: Iterable[Integers],
        learning_rate: float,
        largest_norm: float,
    ) -> Floats:
        """Take a step of Adam down the mean loss of each minibatch of sample numbers. Return their mean statistics."""
        samples = _Samples(self.architecture, observations, scaling, given, self._loss)
        gradients, statistics = aligned_zeros(_MOST_SHARDS, self._memory.gradient_size), []
        addresses = [array.ctypes.data for array in (self._parameters, self._averages, gradients)]
        adam = _ADAM(self._adam.address)
        for minibatch in minibatches:
            count = len(minibatch)
            shard = max(_SMALLEST_SHARD, -(-count // (_MOST_SHARDS * TILE)) * TILE)
            self._run(self._backward, samples, gradients, minibatch, shard, 3 * count * self.architecture.size)
            self.steps += 1
            corrected = learning_rate / (1 - MOMENTUM**self.steps), 1 / (1 - SQUARES**self.steps)
            numbers = np.array([1 / count, largest_norm, *corrected, 0], np.float32)
            adam(*addresses, numbers.ctypes.data, -(-count // shard))
            self._transpose()
            statistics.append(numbers[-1] / count)
        return np.array(statistics)

    def _run(self, kernel: Pass, samples: _Samples, results: Floats, order: Integers, shard: int, work: int) -> None:
        """Share whole shards of the order among the crew. `work` is about how many multiply-adds they take."""
        order = np.ascontiguousarray(order, np.int64)
        # With spare parts, a thread that is held up leaves more of the work to the others.
        parts = max(1, min(3 * self._crew.workers - 2, work // _WORTH_A_THREAD))
        span = max(1, -(-len(order) // (shard * parts))) * shard
        tickets = -(-len(order) // span)
        if len(scratch := self._scratch.get(kernel, np.empty(0))) < tickets:
            scratch = self._scratch[kernel] = aligned_zeros(tickets, kernel.scratch_floats)
        context = PassContext(
            **samples.context, parameters=self._parameters.ctypes.data, results=results.ctypes.data,
            scratch=scratch.ctypes.data, scratch_floats=kernel.scratch_floats, order=order.ctypes.data,
            count=len(order), span=span, shard=shard,
        )  # fmt: skip
        words = np.array(context, np.int64)
        self._crew.run(kernel.code, words.ctypes.data, tickets)

    def _transpose(self) -> None:
        for target, source in self._transposes:
            target[:] = source


class _Samples:
    """The arrays that a pass reads, checked and held for as long as machine code has their addresses."""

    def __init__(
        self, network: Architecture, observations: Floats, scaling: Scaling, given: Floats, head: Head
    ) -> None:
        self._arrays = [np.ascontiguousarray(array, np.float32) for array in (scaling, observations, given)]
        assert self._arrays[0].shape == (2, network.inputs) and observations.shape[1] >= network.inputs
        assert given.shape == (len(observations), head.given)
        addresses = zip(("scaling", "observations", "given"), (x.ctypes.data for x in self._arrays), strict=True)
        self.context = dict(addresses, observation_floats=observations.shape[1])
        """Their part of a `PassContext`."""
