"""Running a program in NumPy. This is its meaning, which compiled code is tested against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toddle.lanes.folding import meaning_of
from toddle.lanes.program import InnerProgram, Instruction, Program


def interpret(program: Program, inputs: Sequence[ArrayLike], lanes: int | None = None) -> list[np.ndarray]:
    """Return the program's outputs. Each input is a number or has shape (lanes,). Each output has shape (lanes,).

    A memory has shape (size, lanes).
    """
    arrays = [np.asarray(values).astype(dtype.base) for values, dtype in zip(inputs, program.input_types, strict=True)]
    shape = np.broadcast_shapes((lanes or 1,), *(array.shape[-1:] for array in arrays))
    with np.errstate(all="ignore"):
        outputs = zip(_run(program, arrays), program.output_types, strict=True)
    return [np.broadcast_to(output, dtype.shape + shape) for output, dtype in outputs]


def _run(program: Program, inputs: list[Any]) -> list[Any]:
    return program.run(inputs.__getitem__, _perform)


def _perform(instruction: Instruction, operands: list[Any]) -> Any:
    operation, dtype, _, detail = instruction
    if operation == "constant":
        return detail
    if operation == "undefined":
        return np.full((*dtype.shape, 1) if dtype.shape else (), np.nan if dtype.base.kind == "f" else 1, dtype.base)[
            ()
        ]
    if operation == "entries":
        return detail.entries.astype(dtype.base)[:, None]
    if operation in ("load", "store"):
        return _access(*operands)
    if operation == "when":
        return _when(detail, *operands)
    if operation == "loop":
        return _loop(detail, operands)
    meaning = meaning_of(operation, dtype, detail)
    assert meaning, f"only a machine computes {operation}"
    return meaning(*operands)


def _access(memory: np.ndarray, place: Any, *written: Any) -> np.ndarray:
    """Load an element, or store one if its value and its condition are given."""
    if (lanes := max(memory.shape[1], *map(np.size, (place, *written)))) > memory.shape[1]:
        memory = memory.repeat(lanes, axis=1)
    element = np.minimum(place, len(memory) - 1), np.arange(lanes)
    if not written:
        return memory[element]
    (value, where), changed = written, memory.copy()
    changed[element] = np.where(where, value, memory[element])
    return changed


def _when(body: InnerProgram, condition: Any, *operands: Any) -> list[Any]:
    count = len(body.program.outputs)
    if not condition.any():
        return list(operands[:count])
    results = _run(body.program, list(operands[count:]))
    return [np.where(condition, result, default) for result, default in zip(results, operands, strict=False)]


def _loop(body: InnerProgram, operands: list[Any]) -> list[Any]:
    count = len(body.program.outputs) - 1
    active, values, borrowed = operands[0], operands[1 : 1 + count], operands[1 + count :]
    for _ in range(body.turns if active.any() else 0):
        *following, again = _run(body.program, values + borrowed)
        values = [np.where(active, new, old) for new, old in zip(following, values, strict=True)]
        if not (active := active & again).any():
            break
    return values
