"""Running a program in NumPy. This is its meaning, which compiled code is tested against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toddle.lanes.folding import meaning_of
from toddle.lanes.program import InnerProgram, Instruction, Program


def interpret(program: Program, inputs: Sequence[ArrayLike], lanes: int | None = None) -> list[np.ndarray]:
    """Return the program's outputs. Each input is a number or has shape (lanes,). Each output has shape (lanes,)."""
    arrays = [np.asarray(values).astype(dtype) for values, dtype in zip(inputs, program.input_types, strict=True)]
    shape = np.broadcast_shapes((lanes or 1,), *(array.shape for array in arrays))
    with np.errstate(all="ignore"):
        return [np.broadcast_to(output, shape) for output in _run(program, arrays)]


def _run(program: Program, inputs: list[Any]) -> list[Any]:
    return program.run(inputs.__getitem__, _perform)


def _perform(instruction: Instruction, operands: list[Any]) -> Any:
    operation, dtype, _, detail = instruction
    if operation == "constant":
        return detail
    if operation == "undefined":
        return dtype.type(np.nan if dtype.kind == "f" else 1)
    if operation == "when":
        return _when(detail, *operands)
    if operation == "loop":
        return _loop(detail, operands)
    meaning = meaning_of(operation, dtype, detail)
    assert meaning, f"only a machine computes {operation}"
    return meaning(*operands)


def _when(body: InnerProgram, condition: Any, *operands: Any) -> list[Any]:
    count = len(body.program.outputs)
    if not condition.any():
        return list(operands[:count])
    results = _run(body.program, list(operands[count:]))
    return [np.where(condition, result, default) for result, default in zip(results, operands, strict=False)]


def _loop(body: InnerProgram, operands: list[Any]) -> list[Any]:
    count = len(body.program.outputs) - 1
    values, borrowed, active = operands[:count], operands[count:], np.True_
    for _ in range(body.turns):
        *following, again = _run(body.program, values + borrowed)
        values = [np.where(active, new, old) for new, old in zip(following, values, strict=True)]
        if not (active := active & again).any():
            break
    return values
