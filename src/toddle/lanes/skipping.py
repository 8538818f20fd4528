"""Skipping a loop over a memory while no lane needs its results, as in a branch that no episode takes."""

from toddle.lanes.operations import BOOL
from toddle.lanes.program import Instruction, Program

_Conditions = frozenset[tuple[int, bool]]
"""The places of some truths in a program, each with whether it holds."""


def with_loops_skipped(program: Program) -> Program:
    """Make each loop that every lane starts begin only in those lanes where some result of it is chosen."""
    needs, instructions, places = _needs(program), list[Instruction](), list[int]()
    for place, instruction in enumerate(program.instructions):
        operands = [places[operand] for operand in instruction.operands]
        is_open = instruction.operation == "loop" and instructions[operands[0]].operation == "constant"
        if is_open and (known := [(own, holds) for own, holds in needs.get(place, ()) if own < place]):
            # The truth that is computed last is the narrowest.
            own, holds = max(known)
            instructions += [] if holds else [Instruction("invert", BOOL, (places[own],), None)]
            operands[0] = places[own] if holds else len(instructions) - 1
        places.append(len(instructions))
        instructions.append(instruction._replace(operands=tuple(operands)))
    return Program(program.input_types, instructions, [places[place] for place in program.outputs])


def _needs(program: Program) -> dict[int, _Conditions]:
    """For each instruction, find conditions without which its value makes no difference to the outputs."""
    needs: dict[int, _Conditions] = dict.fromkeys(program.outputs, frozenset())
    implied = _implied(program)
    for place, (operation, dtype, operands, detail) in reversed(list(enumerate(program.instructions))):
        for position, operand in enumerate(operands if place in needs else ()):
            own = needs[place]
            if operation == "where" and position:
                own |= implied[operands[0]] if position == 1 else {(operands[0], False)}
            elif operation == "store" and position in (1, 2):
                own |= implied[operands[3]]
            elif operation == "loop" and position >= len(detail.program.outputs):
                own |= implied[operands[0]]
            elif operation == "bitwise_and" and dtype == BOOL and operand > min(operands):
                own |= implied[min(operands)]
            needs[operand] = needs.get(operand, own) & own
    return needs


def _implied(program: Program) -> dict[int, _Conditions]:
    """For each truth, find the conditions that hold wherever it does."""
    implied: dict[int, _Conditions] = {}
    for place, (operation, dtype, operands, _) in enumerate(program.instructions):
        if dtype == BOOL:
            parts = [implied[operand] for operand in operands] if operation == "bitwise_and" else []
            own = (operands[0], False) if operation == "invert" else (place, True)
            implied[place] = frozenset([own] * (operation != "constant")).union(*parts)
    return implied
