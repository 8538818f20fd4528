"""`toddle tasks`."""

from toddle.cli.flags import JsonFlag
from toddle.cli.output import show
from toddle.tasks.catalogue import registered_tasks


def command(as_json: JsonFlag = False) -> None:
    tasks = registered_tasks()
    rows: list[tuple[str, ...]] = [("Task", "Engine", "Step limit", "Solved at")]
    rows += [
        tuple("-" if v is None else v if isinstance(v, str) else f"{v:g}" for v in task.values()) for task in tasks
    ]
    width = max(len(row[0]) for row in rows)
    show(
        tasks,
        (f"{name:{width}}  {engine:6}  {limit:>10}  {solved:>9}" for name, engine, limit, solved in rows),
        as_json,
    )
