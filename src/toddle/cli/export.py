"""`toddle export`."""

from typing import Annotated, Any

import typer

from toddle.api.export import ExportOptions, latex_source, write_export
from toddle.cli.flags import JsonFlag, PolicyArgument, with_flags
from toddle.cli.output import show
from toddle.core.errors import InputError

OutFlag = Annotated[
    str | None,
    typer.Option(
        "--out", metavar="FILE", help="A .h, .py, .onnx, .csv, .tex, .json or .npz file. Without it, --to latex prints."
    ),
]


@with_flags(ExportOptions)
def command(policy: PolicyArgument, out: OutFlag = None, as_json: JsonFlag = False, **options: Any) -> None:
    if out is not None:
        path = write_export(policy, out, **options)
        show({"file": str(path)}, [f"Wrote {path}"], as_json)
    elif options == {"to": "latex"}:
        source = latex_source(policy)
        show({"latex": source}, source.splitlines(), as_json)
    else:
        raise InputError("Give --out, the file to write.")
