"""A vector environment as a Stable-Baselines3 `VecEnv`, which behaves as its `DummyVecEnv` of `Monitor`s does."""

import time
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium import Wrapper, spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from toddle.core.errors import InputError
from toddle.vector.base import Info, MissingAttribute, TaskVectorEnv

_TRUNCATED = "TimeLimit.truncated"
_MASKS = "action_masks"
"""The method from which sb3-contrib's MaskablePPO takes masks."""


class SB3VecEnv(VecEnv):
    """Stable-Baselines3 wants an episode's last step to give the first observation of the next."""

    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, VectorEnv) or not isinstance(inner := envs.unwrapped, TaskVectorEnv):
            raise InputError(f"to_sb3 takes what toddle.make_vec returns, not a {type(envs).__name__}.")
        for space in (envs.single_observation_space, envs.single_action_space):
            _check_starts_at_zero(space)
        if inner.autoreset_mode is AutoresetMode.NEXT_STEP:
            if envs is not inner:
                raise InputError(
                    f"{type(envs).__name__} was made for environments that reset on the next step, which "
                    'Stable-Baselines3 cannot use. Give make_vec autoreset_mode="Disabled", or wrap what to_sb3 '
                    "returns in Stable-Baselines3's own wrappers, such as VecNormalize."
                )
            inner.autoreset_mode = AutoresetMode.SAME_STEP
        self.envs, self._inner, self.spec, space = envs, inner, envs.spec, envs.single_observation_space
        self._masked = inner.task.spec.mask and isinstance(space, spaces.Tuple)
        self._returns, self._lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs, int)
        self._began = time.time()
        super().__init__(envs.num_envs, self._inputs(space), envs.single_action_space)
        self.metadata["render_fps"] = envs.metadata.get("render_fps", 30)

    def reset(self) -> Any:
        if not all(data_equivalence(options, self._options[0], exact=True) for options in self._options):
            raise InputError("All environments are reset with the same options. Give set_options one dict.")
        seeds: Any = self._seeds
        self._observations, info = self.envs.reset(seed=seeds, options=self._options[0] or None)
        self.reset_infos = _dicts(info, np.arange(self.num_envs))
        self._returns[:], self._lengths[:] = 0, 0
        self._reset_seeds()
        self._reset_options()
        return self._inputs(self._observations)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        self._observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        info = info | {_TRUNCATED: truncated & ~terminated}
        last_observations, last_info = info.pop("final_obs", None), info.pop("final_info", {})
        dones, infos = terminated | truncated, _dicts(info, np.arange(self.num_envs))
        if dones.any():
            self._end_episodes(dones, infos, last_observations, last_info)
        return self._inputs(self._observations), rewards.astype(np.float32), dones, infos

    def _end_episodes(self, dones: np.ndarray, infos: list[Info], last_observations: Any, last_info: Info) -> None:
        """Leave the ended environments reset, with their last step in `infos` and their reset in `reset_infos`."""
        ended = np.flatnonzero(dones)
        if self._inner.autoreset_mode is AutoresetMode.DISABLED:
            last_observations = {index: _row(self._observations, index) for index in ended.tolist()}
            self._observations, first_info = self.envs.reset(options={"reset_mask": dones})
            firsts, lasts = _dicts(first_info, ended), [infos[index] for index in ended]
        else:
            firsts, lasts = [infos[index] for index in ended], _dicts(last_info, ended)
            for first, last in zip(firsts, lasts, strict=True):
                # These entries are not the environment's own. `RecordEpisodeStatistics` adds the second.
                last.update({key: first.pop(key) for key in (_TRUNCATED, "episode") if key in first})
        seconds = round(time.time() - self._began, 6)
        for index, first, last in zip(ended.tolist(), firsts, lasts, strict=True):
            last.setdefault("episode", {"r": self._returns.item(index), "l": self._lengths.item(index), "t": seconds})
            last["terminal_observation"] = self._inputs(last_observations[index])
            self.reset_infos[index], infos[index] = first, last
        self._returns[ended], self._lengths[ended] = 0, 0

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> list[np.ndarray | None]:
        frames: Any = self.envs.render()
        return [frames[0]]

    def has_attr(self, attr_name: str) -> bool:
        return (self._masked and attr_name == _MASKS) or self._inner.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        chosen = self._chosen(indices)
        if attr_name == "render_mode":  # Only environment 0 has it, and Stable-Baselines3 wants all to agree.
            return [self.envs.render_mode] * len(chosen)
        if not self._inner.has_attr(attr_name):
            raise MissingAttribute(f'The environments have no attribute "{attr_name}".')
        return list(self._inner.call_some(chosen, "get_wrapper_attr", attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(set(chosen := self._chosen(indices))) == self.num_envs:
            self._inner.set_attr(attr_name, [value] * self.num_envs)
        else:
            self._inner.call_some(chosen, "set_wrapper_attr", attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == _MASKS and self._masked:
            return list(self._observations[1][self._chosen(indices)].astype(bool))
        if method_name == "render":
            return self.get_images()
        return list(self._inner.call_some(self._chosen(indices), method_name, *args, **kwargs))

    def env_is_wrapped(self, wrapper_class: type[Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """`Monitor` counts, since episodes are reported as it would report them."""
        wrapped = any(issubclass(kind, wrapper_class) for kind in (Monitor, *self._inner.wrapper_classes))
        return [wrapped] * len(self._chosen(indices))

    def _chosen(self, indices: VecEnvIndices) -> list[int]:
        return [range(self.num_envs)[index] for index in self._get_indices(indices)]

    def _inputs(self, observed: Any) -> Any:
        """Return observations, or their space, without the mask."""
        return observed[0] if self._masked else observed


def _check_starts_at_zero(space: spaces.Space) -> None:
    """Stable-Baselines3 takes no notice of a space's `start`, and so would play other actions than the task's."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _check_starts_at_zero(part)
    elif np.any(getattr(space, "start", 0)):
        raise InputError(f"Stable-Baselines3 counts from 0, but the task has the space {space}. Shift it in a wrapper.")


def _dicts(info: Info, rows: np.ndarray) -> list[Info]:
    """Return a dict of info for each of these environments. The mask `_name` says which of them have `name`.

    This is most of the adapter's work, so no loop in Python runs over an entry that all environments have.
    """
    common, rare = {}, []
    for name, values in info.items():
        mask = info.get(f"_{name}")
        if mask is None and str(name).startswith("_"):
            continue
        if mask is None or (present := mask[rows]).all():
            common[name] = _column(values, rows)
        elif present.any():
            rare.append((name, np.flatnonzero(present).tolist(), _column(values, rows[present])))
    entries = zip(*common.values(), strict=True) if common else repeat((), len(rows))
    dicts = list(map(dict, map(zip, repeat(list(common)), entries, strict=False)))
    for name, places, column in rare:
        for place, value in zip(places, column, strict=True):
            dicts[place][name] = value
    return dicts


def _column(values: Any, rows: np.ndarray) -> list[Any]:
    if isinstance(values, dict):
        return _dicts(values, rows)
    column = np.asarray(values)[rows]
    return column.tolist() if column.ndim == 1 else list(column)


def _row(observations: Any, index: int) -> Any:
    if isinstance(observations, dict):
        return {key: _row(part, index) for key, part in observations.items()}
    if isinstance(observations, tuple):
        return tuple(_row(part, index) for part in observations)
    return observations[index].copy()
