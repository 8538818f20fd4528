"""The biped's Gymnasium ids. Every `import toddle` loads this file, so it must not import Gymnasium itself."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

MOVES = 20
"""The length of the paper's episodes."""
CHASE, RANGE = "toddle/BipedChase-v0", "toddle/BipedRange-v0"
CHASE_MOVES = 120
ENTRY_POINTS = {
    "toddle/Biped-v0": "toddle.biped.tasks.walk:Biped",
    "toddle/BipedWalk-v0": "toddle.biped.tasks.walk:BipedWalk",
    CHASE: "toddle.biped.tasks.camera:BipedChase",
    RANGE: "toddle.biped.tasks.camera:BipedRange",
}


def register_with_gymnasium() -> None:
    """Register the ids now, or once Gymnasium is imported: `gym.make("toddle:...")` does not import toddle again."""
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


def _register(gymnasium: ModuleType) -> None:
    for name, entry_point in ENTRY_POINTS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point, max_episode_steps=CHASE_MOVES if name == CHASE else MOVES)


class _AfterGymnasium:
    """An import finder that lets the others find Gymnasium, and adds the registration to the end of its loading."""

    _asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._asking:
            return None
        self._asking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._asking = False
        if spec:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                load(module)
                _register(module)

            spec.loader.exec_module = load_and_register
        return spec
