"""Fuzz the compiler against plain Python for as long as you like:

    PYTHONPATH=tests .venv/bin/python -m fuzzing --minutes 30 --first-seed 1000

It prints each fault with its seed and its code, and then its counts. Three seeds in five have loops, growing lists and
large arrays. Every third seed is traced with low thresholds, so that short loops and small arrays count as long.
"""

import argparse
import ast
import faulthandler
import re
import sys
import time
import warnings
from collections import Counter
from contextlib import nullcontext
from itertools import count
from traceback import extract_tb

from fuzzing.grammar import generate
from fuzzing.oracle import check, fallbacks, low_thresholds

from toddle.tracing.errors import Untraceable


def verdict(generated, bursts):
    """Gives "compact", "partly unrolled", "unrolled", "refused" or "fault", and the reason."""
    try:
        with fallbacks() as reasons:
            check(generated.source, bursts)
    except SyntaxError:
        return "refused", "Python does not take it"
    except Untraceable as refusal:
        return "refused", refusal.reason
    except Exception as fault:
        last = extract_tb(fault.__traceback__)[-1]
        return "fault", str(fault) if "oracle" in last.filename else f"crash in {last.name}: {fault!r}"
    if whole := [reason for reason in reasons if reason.startswith("all")]:
        return "unrolled", whole[-1].removeprefix("all: ")
    return ("partly unrolled", reasons[0].removeprefix("a loop: ")) if reasons else ("compact", "")


def simpler(code):
    """The code with one statement left out, or with one part in the place of the whole that holds it."""
    whole = ast.unparse(ast.parse(code))
    lines = whole.splitlines(keepends=True)
    for node in ast.walk(ast.parse(whole)):
        if isinstance(node, ast.stmt):
            before, after = "".join(lines[: node.lineno - 1]), "".join(lines[node.end_lineno :])
            yield before + after
            if inner := getattr(node, "body", None):
                yield before + "".join(line[4:] for line in lines[node.lineno : inner[-1].end_lineno]) + "\n" + after
    for node in ast.walk(ast.parse(whole)):
        if isinstance(node, ast.BinOp | ast.BoolOp | ast.IfExp | ast.Call | ast.Compare | ast.ListComp):
            line, before, after = lines[node.lineno - 1], lines[: node.lineno - 1], lines[node.lineno :]
            yield "".join([*before, line[: node.col_offset], "a", line[node.end_col_offset :], *after])


def shrunk(generated, reason):
    """Simpler code that has the same kind of fault."""
    kind = reason.partition(":")[0]
    for part in ("reset", "step"):
        tried = 0
        while candidates := list(simpler(getattr(generated, part)))[tried:]:
            result, own = verdict(candidate := generated._replace(**{part: candidates[0]}), "burst" in kind)
            if result == "fault" and own.startswith(kind):
                generated, reason = candidate, own
            else:
                tried += 1
    return generated, reason


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=1, help="0 tries the first seed alone")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--shrink", action="store_true", help="shorten each fault's code, which may take minutes")
    options, began, results, refusals = parser.parse_args(), time.monotonic(), Counter(), Counter()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    for seed in count(options.first_seed):
        with low_thresholds() if seed % 3 == 0 else nullcontext():
            result, reason = verdict(generated := generate(seed, is_long=seed % 5 < 3), bursts=seed % 4 == 0)
            if result == "fault" and options.shrink:
                generated, reason = shrunk(generated, reason)
        results[result] += 1
        if result not in ("compact", "fault"):
            refusals[f"{result}: " + re.sub(r"-?\d[\d,]*", "N", reason)] += 1
        elif result == "fault":
            reset = generated.reset.strip() and f"# in reset\n{generated.reset}\n# in step\n"
            print(
                f"Seed {seed}, with U, V = {generated.types}: {reason}\n{reset}{generated.step.strip()}\n", flush=True
            )
        if (minutes := (time.monotonic() - began) / 60) >= options.minutes:
            break
    print(*(f"{times:6} {reason}" for reason, times in refusals.most_common(30)), sep="\n")
    print(f"{results.total()} environments in {minutes:.1f} minutes, up to seed {seed}: {dict(results)}")
    return bool(results["fault"])


if __name__ == "__main__":
    sys.exit(main())
