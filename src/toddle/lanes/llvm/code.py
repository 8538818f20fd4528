"""Addresses, loops and branches, for code that is written in LLVM by hand."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from llvmlite import ir

BIT, WORD, INDEX, FLOAT = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS = FLOAT.as_pointer()


def index(number: int) -> ir.Constant:
    return ir.Constant(INDEX, number)


def declare(builder: ir.IRBuilder, name: str, signature: ir.FunctionType) -> ir.Function:
    return builder.module.globals.get(name) or ir.Function(builder.module, signature, name)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    return builder.call(declare(builder, name, ir.FunctionType(result, [x.type for x in arguments])), arguments)


def offset(builder: ir.IRBuilder, floats: ir.Value, count: int | ir.Value) -> ir.Value:
    """The address `count` floats further on."""
    return builder.gep(floats, [index(count) if isinstance(count, int) else count], source_etype=FLOAT)


def repeat(
    builder: ir.IRBuilder, values: Sequence[ir.Value], body: Callable[[list[ir.Value]], tuple[list[ir.Value], ir.Value]]
) -> list[ir.Value]:
    """A do-while loop. `body` takes the values, and gives the next ones and the bit that says whether to go again."""
    before, start = builder.block, builder.append_basic_block()
    builder.branch(start)
    builder.position_at_end(start)
    merges = [builder.phi(value.type) for value in values]
    results, again = body(list(merges))
    for merge, first, result in zip(merges, values, results, strict=True):
        merge.add_incoming(first, before)
        merge.add_incoming(result, builder.block)
    after = builder.append_basic_block()
    builder.cbranch(again, start, after)
    builder.position_at_end(after)
    return results


def fold(
    builder: ir.IRBuilder,
    counts: range | ir.Value,
    values: Sequence[ir.Value],
    body: Callable[[ir.Value, list[ir.Value]], list[ir.Value]],
) -> list[ir.Value]:
    """A counted loop: `values = body(i, values)` for each `i` in `counts`, or below it. A value must be positive."""
    if isinstance(counts, range):
        start, stop, step = map(index, (counts.start, counts.stop, counts.step))
    else:
        start, stop, step = index(0), counts, index(1)

    def turn(carried: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
        i, *rest = carried
        results = body(i, rest)
        following = builder.add(i, step)
        return [following, *results], builder.icmp_signed("<", following, stop)

    return repeat(builder, [start, *values], turn)[1:] if counts else list(values)


def each(builder: ir.IRBuilder, counts: range | ir.Value, body: Callable[[ir.Value], object]) -> None:
    """A counted loop, as in `fold`, that carries no values."""

    def turn(i: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        body(i)
        return []

    fold(builder, counts, [], turn)


def in_blocks(builder: ir.IRBuilder, count: int, sizes: Iterable[int], body: Callable[[ir.Value, int], None]) -> None:
    """Cover `count` things with as many blocks of each size as still fit, and then with one block for any rest.

    `body` takes a block's start and size.
    """
    done = 0
    for size in sizes:
        end = done + (count - done) // size * size
        each(builder, range(done, end, size), lambda first, size=size: body(first, size))  # type: ignore[misc]
        done = end
    if done < count:
        body(index(done), count - done)


def branches(builder: ir.IRBuilder, condition: ir.Value) -> Iterator[bool]:
    """Write both arms of an if: the loop body runs once with True and once with False."""
    with builder.if_else(condition) as arms:
        for holds, arm in zip((True, False), arms, strict=True):
            with arm:
                yield holds
