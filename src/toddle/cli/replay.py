"""`toddle replay`."""

from typing import Annotated, Any

import typer

from toddle.api.replay import ReplayOptions, replay
from toddle.cli.flags import JsonFlag, PolicyArgument, with_flags
from toddle.cli.output import aside, show

OutFlag = Annotated[str, typer.Option("--out", metavar="FILE", help="The film to write: a .gif or .mp4 file.")]


@with_flags(ReplayOptions)
def command(policy: PolicyArgument, out: OutFlag, as_json: JsonFlag = False, **options: Any) -> None:
    result = aside(lambda: replay(policy, out, **options))
    show(result, [f"Seed {result['seed']}: {result['outcome']}.", f"Film: {out}"], as_json)
