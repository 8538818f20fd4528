"""`toddle export`."""

from typing import Annotated, Any

import typer

from toddle.api.export import ExportOptions, write_export
from toddle.cli.flags import JsonFlag, PolicyArgument, with_flags
from toddle.cli.output import show

OutFlag = Annotated[str, typer.Option("--out", metavar="FILE", help="A .h, .py, .onnx, .csv, .json or .npz file.")]


@with_flags(ExportOptions)
def command(policy: PolicyArgument, out: OutFlag, as_json: JsonFlag = False, **options: Any) -> None:
    path = write_export(policy, out, **options)
    show({"file": str(path)}, [f"Wrote {path}"], as_json)
