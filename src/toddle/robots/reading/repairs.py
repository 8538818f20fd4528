"""The list of ways in which toddle changed a robot's file as it read it."""


class Repairs:
    """Each kind of repair is one sentence, which ends with the names of all that needed it."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, what: str, name: str) -> None:
        self._names.setdefault(what, {})[name] = None

    def sentences(self) -> list[str]:
        return [f"{what}: {', '.join(names)}." for what, names in self._names.items()]
