"""The simulated biped as two Gymnasium environments. The mujoco engine plays many of their episodes at once."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Annotated, Any, ClassVar, Literal

import gymnasium
import numpy as np
from pydantic import Field

from toddle.biped import rules
from toddle.biped.robot import VERSION, Robot
from toddle.biped.rules import MeasuredWalk
from toddle.biped.rules.body import MOVE_SECONDS
from toddle.biped.simulation.film import FilmCamera
from toddle.biped.simulation.model import CONTACT_SECONDS
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.simulated import SimulatedBody
from toddle.biped.simulation.variation import CameraStage
from toddle.core.arrays import Arrays, Floats
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.validation import Model, parse

TIMESTEP = 0.005
Begin = Callable[[ModelledBody], rules.Episode]


class _Arguments(Model):
    # MuJoCo would soften the contacts at a longer step.
    timestep: Annotated[float, Field(ge=1e-4, le=CONTACT_SECONDS / 2)]
    body_version: Literal[1, 2] | None


class Biped(gymnasium.Env):
    """The return is the paper's fitness, by sonar, on one nominal robot with noisy sensors.

    Each reward is the change in the score, so the return is right whatever the step limit.
    """

    metadata = {"render_modes": ["rgb_array", "rgb_array_list"], "render_fps": 1 / MOVE_SECONDS}
    varied: ClassVar[bool] = False
    frames_per_move: ClassVar[int] = 6
    """The frames that a move has in the "rgb_array_list" render mode."""
    rendered_metrics: ClassVar[tuple[str, ...]] = ()
    """The metrics that a score also gives from `rendered_twin`."""
    stage: CameraStage | None = None
    camera: str | None = None
    """The kind of camera that it sees through, if it has one."""
    spaces = staticmethod(rules.spaces)

    def __init__(
        self,
        timestep: float = TIMESTEP,
        robot: str | PathLike[str] | Robot | None = None,
        render_mode: str | None = None,
        body_version: int | None = None,
    ) -> None:
        if not isinstance(robot, str | PathLike | Robot | None):
            raise InputError(f"robot should be the name of a robot.toml file, not {robot!r:.60}.")
        arguments = parse(_Arguments, {"timestep": timestep, "body_version": body_version})
        self.timestep, self._asked_version = arguments.timestep, arguments.body_version
        self.robot = self._housed(robot if isinstance(robot, Robot) else Robot.load(robot))
        self.observation_space, self.action_space = self.spaces()
        self.render_mode = render_mode
        self._camera: FilmCamera | None = None
        self._unfilmed: list[Floats] = []
        if render_mode == "rgb_array_list":
            self.metadata = self.metadata | {"render_fps": round(self.frames_per_move / MOVE_SECONDS)}
        self.body_version: int = self._asked_version or VERSION
        self.body = self.bodies(1, threads=1)
        self.toddle_arguments = {"robot": self.robot} if robot else {}
        self.toddle_details = self._details() | {"description": self._describe(robot)}

    def toddle_restore(self, stored_details: Mapping[str, Any]) -> None:
        """Take up the bodies that a stored run or policy met, unless others were asked for."""
        self.body.version = self.body_version = self._asked_version or rules.body_version(stored_details)
        self.toddle_details |= self._details()

    def bodies(self, capacity: int, threads: int) -> SimulatedBody:
        return SimulatedBody(self.robot, self.timestep, self.varied, capacity, threads, self.body_version, self.stage)

    def begin(self, body: ModelledBody) -> rules.Episode:
        """Stand the robots up for an episode."""
        return rules.Episode(body, self.robot.limits())

    def rendered_twin(self) -> Begin | None:
        """Return a `begin` with rendered pixels in the place of any camera model, if they can be rendered."""
        return None

    def score(self, episode: rules.Episode, body: ModelledBody) -> Floats:
        """Return each robot's return so far, or NaN if its simulation has diverged."""
        return episode.fitness()

    def metrics(self, episode: rules.Episode, body: ModelledBody) -> Arrays:
        return body.truth() | {"fallen": episode.reading.fallen} | episode.terms() | {"asymmetry": episode.asymmetry()}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        key = self.np_random.integers(2**64, dtype=np.uint64) if seed is None else seed % 2**64
        self.body.choose(np.array([key], np.uint64))
        self.episode, self._earned = self.begin(self.body), 0.0
        self._unfilmed = [self.body.poses[0, -1].copy()]
        return self.episode.observe()[0], self._info()

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not self.episode.live[0]:
            return self.episode.observe()[0], 0.0, True, False, self._info()
        self.episode.step(np.reshape(action, (1, -1)))
        if self.render_mode == "rgb_array_list":
            self._unfilmed += [poses[-1].copy() for poses in np.array_split(self.body.poses[0], self.frames_per_move)]
        reward = float(self.score(self.episode, self.body)[0]) - self._earned
        self._earned += reward
        return self.episode.observe()[0], reward, not self.episode.live[0], False, self._info()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self.render_mode == "rgb_array":
            return self._photograph(self.body.poses[0, -1])
        poses, self._unfilmed = self._unfilmed, []
        return [self._photograph(pose) for pose in poses]

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    def _housed(self, robot: Robot) -> Robot:
        """Return the robot, in the room that the task is played in."""
        return robot

    def _details(self) -> dict[str, Any]:
        return rules.details(self.robot, self.body_version)

    def _photograph(self, pose: Floats) -> np.ndarray:
        self._camera, scene = self._camera or FilmCamera(self.robot), self.body.scene
        return self._camera.photograph(pose, scene.ball_m[0] if scene and scene.ball_m is not None else None)

    def _info(self) -> dict[str, Any]:
        return {name: values[0].item() for name, values in self.metrics(self.episode, self.body).items()}

    def _describe(self, source: Any) -> str:
        name = "the default estimates" if source is None else "as given" if isinstance(source, Robot) else plain(source)
        parts = f"{self.body.model.body_mass.sum():.2f} kg, servos at {self.robot.servos.voltage:g} V"
        bodies = "varied by episode" if self.varied else "alike in every episode"
        return f"Body: {name} ({parts}), {bodies}, in {1000 * self.body.timestep:.3g} ms steps."


class BipedWalk(Biped):
    """The return is true millimetres forward, which a fall forfeits. Every episode has its own robot and floor."""

    varied = True

    def begin(self, body: ModelledBody) -> rules.Episode:
        return MeasuredWalk(body, self.robot.limits())

    def metrics(self, episode: rules.Episode, body: ModelledBody) -> Arrays:
        assert isinstance(episode, MeasuredWalk)
        return super().metrics(episode, body) | episode.measures()

    def score(self, episode: rules.Episode, body: ModelledBody) -> Floats:
        return np.where(episode.reading.fallen & ~body.diverged, 0.0, body.truth()["distance_mm"])
