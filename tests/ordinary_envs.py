"""A dozen environments in the styles that people write, none of them written with toddle in mind."""

import math
import random
from collections import deque
from dataclasses import dataclass
from enum import Enum, IntEnum

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Move(IntEnum):
    UP, RIGHT, DOWN, LEFT = range(4)


class Maze(gym.Env):
    """Tuples, a set of walls, an enum, a dict observation, and a goal placed by rejection."""

    STEPS = {Move.UP: (-1, 0), Move.RIGHT: (0, 1), Move.DOWN: (1, 0), Move.LEFT: (0, -1)}

    def __init__(self, size=6):
        self.size, self.walls = size, {(1, 1), (1, 2), (3, 3), (4, 1), (2, 4), (4, 4)}
        place = spaces.Box(0, size - 1, (2,), int)
        self.observation_space = spaces.Dict({"agent": place, "goal": place})
        self.action_space = spaces.Discrete(4)

    def _observe(self):
        return {"agent": np.array(self.agent), "goal": np.array(self.goal)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agent = self.goal = (0, 0)
        while self.goal == self.agent or self.goal in self.walls:
            self.goal = tuple(self.np_random.integers(0, self.size, size=2))
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        down, right = self.STEPS[Move(action)]
        row, column = self.agent[0] + down, self.agent[1] + right
        if 0 <= row < self.size and 0 <= column < self.size and (row, column) not in self.walls:
            self.agent = (row, column)
        self.steps += 1
        if self.agent == self.goal:
            return self._observe(), 10, True, False, {"is_success": True}
        return self._observe(), -0.1, False, self.steps >= 60, {}


class Coins(gym.Env):
    """A grid that is written to, at places that the state chooses."""

    observation_space = spaces.Box(0, 2, (5, 5), np.uint8)
    action_space = spaces.Discrete(4)
    MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.grid = (self.np_random.random((5, 5)) < 0.3).astype(np.uint8)
        self.position, self.time = np.array([2, 2]), 0
        self.grid[2][2] = 2
        return self.grid.copy(), {}

    def step(self, action):
        self.grid[tuple(self.position)] = 0
        self.position = np.clip(self.position + self.MOVES[action], 0, 4)
        x, y = self.position
        reward = float(self.grid[x, y] == 1)
        self.grid[x, y] = 2
        self.time += 1
        return self.grid.copy(), reward, not (self.grid == 1).any(), self.time == 40, {"left": np.sum(self.grid == 1)}


class Inventory(gym.Env):
    """Poisson demand, and orders that arrive through a pipeline."""

    observation_space = spaces.Box(0, np.inf, (4,))
    action_space = spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.pipeline, self.day = 10, deque([0, 0, 0], maxlen=3), 0
        return np.array([self.stock, *self.pipeline], np.float32), {}

    def step(self, action):
        self.stock = min(self.stock + self.pipeline[0], 40)
        self.pipeline.append(int(action))
        demand = self.np_random.poisson(3.5)
        sold = min(demand, self.stock)
        self.stock -= sold
        profit = 4 * sold - 2 * action - 0.1 * self.stock - (demand - sold) - (3 if action else 0)
        self.day += 1
        return np.array([self.stock, *self.pipeline], np.float32), profit, False, self.day >= 100, {"sold": sold}


class Trading(gym.Env):
    """A window on a table of prices, float64 money, and a history that is only written."""

    WINDOW = 5
    observation_space = spaces.Box(-np.inf, np.inf, (WINDOW + 1,))
    action_space = spaces.Discrete(3)

    def __init__(self):
        self.prices = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 5000)))

    def _observe(self):
        window = self.prices[self.day - self.WINDOW : self.day]
        return np.append(100 * (window / window.mean() - 1), self.shares > 0).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = int(self.np_random.integers(self.WINDOW, len(self.prices) - 200))
        self.end, self.cash, self.shares, self.trades = self.day + 150, 10_000.0, 0, []
        return self._observe(), {}

    def step(self, action):
        price = self.prices[self.day]
        before = self.cash + self.shares * price
        if action == 1 and self.cash > price:
            bought = int(self.cash // price)
            self.cash, self.shares = self.cash - bought * price * 1.001, self.shares + bought
            self.trades.append({"day": self.day, "kind": "buy", "price": round(price, 2)})
        elif action == 2 and self.shares:
            self.cash, self.shares = self.cash + self.shares * price * 0.999, 0
            self.trades.append({"day": self.day, "kind": "sell", "price": round(price, 2)})
        self.day += 1
        worth = self.cash + self.shares * self.prices[self.day]
        return self._observe(), worth - before, False, self.day >= self.end, {"trades": len(self.trades)}


class Battery(gym.Env):
    """Rows of a pandas table."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self):
        import pandas as pd

        hours, noise = np.arange(24 * 60), np.random.default_rng(1).normal(size=(2, 24 * 60))
        sun = np.maximum(0, np.sin(2 * np.pi * (hours - 6) / 24))
        self.data = pd.DataFrame(
            {"hour": hours % 24, "price": 0.3 - 0.1 * sun + 0.03 * noise[0], "load": 1 + 0.2 * noise[1] - 2 * sun}
        )

    def _observe(self):
        row = self.data.iloc[self.t]
        return np.array([self.charge / 10, row["hour"] / 24, row.price, self.data.loc[self.t, "load"]], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 24 * self.np_random.integers(50)
        self.last, self.charge = self.t + 96, 5.0
        return self._observe(), {}

    def step(self, action):
        power = float(np.clip(3 * action[0], -self.charge, 10 - self.charge))
        self.charge += power * (0.95 if power > 0 else 1)
        bought = self.data["load"].iloc[self.t] + power
        cost = self.data.at[self.t, "price"] * (bought if bought > 0 else 0.4 * bought)
        self.t += 1
        return self._observe(), -cost, False, self.t >= self.last, {"cost": cost}


class Drone(gym.Env):
    """Small arrays changed in place, a rotation matrix, and gusts."""

    observation_space = spaces.Box(-np.inf, np.inf, (6,))
    action_space = spaces.Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity = self.np_random.uniform(-1, 1, 2), np.zeros(2)
        self.angle = self.spin = self.clock = 0.0
        return self._observe(), {}

    def _observe(self):
        return np.concatenate([self.position, self.velocity, [self.angle, self.spin]], dtype=np.float32)

    def step(self, action):
        left, right = 8 * np.clip(action, 0, 1).astype(float)
        turn = np.array([[np.cos(self.angle), -np.sin(self.angle)], [np.sin(self.angle), np.cos(self.angle)]])
        self.velocity += 0.02 * (turn @ [0, left + right] - np.array([0, 9.81]) + self.np_random.normal(0, 0.5, 2))
        self.position += 0.02 * self.velocity
        self.spin += 0.02 * (right - left - self.spin)
        self.angle = (self.angle + 0.02 * self.spin + math.pi) % math.tau - math.pi
        self.clock += 0.02
        distance = np.linalg.norm(self.position)
        return self._observe(), math.exp(-distance), bool(distance > 4), self.clock >= 4, {"distance": distance}


@dataclass
class Job:
    work: int
    waited: int = 0


class Queue(gym.Env):
    """A list of objects whose length varies, and Python's global generator."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.jobs, self.time = [], 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        reward = -0.3 * action**2
        if random.random() < 0.6:
            if len(self.jobs) < 4:
                self.jobs.append(Job(random.randint(1, 4)))
            else:
                reward -= 2
        for job in self.jobs:
            job.waited += 1
        if self.jobs:
            self.jobs[0].work -= action
            if self.jobs[0].work <= 0:
                reward += 3 - 0.2 * self.jobs.pop(0).waited
        self.time += 1
        return np.float32([len(self.jobs), sum(job.work for job in self.jobs)]), reward, False, self.time >= 80, {}


class Thermostat(gym.Env):
    """Modes as text, a setting that may be None, a dict of state, and NumPy's global generator."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Discrete(3)
    POWER = {"off": 0.0, "heat": 1.5, "cool": -1.2}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = {"inside": np.random.uniform(15, 27), "outside": np.random.choice([5, 18, 32])}
        self.mode, self.last_mode, self.hour = "off", None, 0
        return self._observe(), {}

    def _observe(self):
        return np.float32([self.room["inside"] - 21, self.room["outside"] - 21, self.mode != "off"])

    def step(self, action):
        self.last_mode, self.mode = self.mode, ["off", "heat", "cool"][action]
        room = self.room
        room["inside"] += 0.1 * (room["outside"] - room["inside"]) + self.POWER[self.mode] + 0.1 * np.random.randn()
        switched = self.last_mode is not None and self.mode != self.last_mode
        self.hour += 1
        info = {"mode": self.mode, "note": f"{room['inside']:.1f} degrees"}
        return self._observe(), -abs(room["inside"] - 21) - 0.5 * switched, False, self.hour >= 96, info


class Car:
    def __init__(self, x, heading):
        self.x, self.y, self.heading, self.speed = x, 0.0, heading, 0.0

    def drive(self, throttle, steering):
        self.speed = max(0.0, min(self.speed + 0.1 * throttle, 2.0))
        self.heading += 0.1 * self.speed * math.tan(0.5 * steering)
        while self.heading > math.pi:
            self.heading -= 2 * math.pi
        while self.heading < -math.pi:
            self.heading += 2 * math.pi
        self.x += 0.1 * self.speed * math.cos(self.heading)
        self.y += 0.1 * self.speed * math.sin(self.heading)

    @property
    def position(self):
        return self.x, self.y


class Parking(gym.Env):
    """An object of the user's own, `while` loops, and a loop that leaves early."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Box(-1, 1, (2,))
    CONES = [(1.0, 1.0), (-1.5, 0.8), (2.0, -1.0)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.car, self.steps = Car(self.np_random.uniform(-3, -1), self.np_random.uniform(-3, 3)), 0
        return self._observe(), {}

    def _observe(self):
        bearing = math.atan2(-self.car.y, -self.car.x) - self.car.heading
        return np.float32([math.hypot(*self.car.position), math.sin(bearing), math.cos(bearing), self.car.speed])

    def step(self, action):
        self.car.drive(float(action[0]), float(action[1]))
        self.steps += 1
        for cone in self.CONES:
            if math.dist(cone, self.car.position) < 0.3:
                return self._observe(), -20.0, True, False, {"crashed": True}
        miss = math.hypot(*self.car.position)
        return self._observe(), -0.1 * miss, miss < 0.2, self.steps >= 120, {"crashed": False}


class Epidemic(gym.Env):
    """Differential equations in sub-steps, and switches for actions."""

    observation_space = spaces.Box(0, 1, (3,), np.float64)
    action_space = spaces.MultiBinary(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        ill = self.np_random.uniform(0.001, 0.02)
        self.shares, self.week = np.array([1 - ill, ill, 0.0]), 0
        return self.shares, {}

    def step(self, action):
        contact = 0.3 * (1 - 0.5 * action[0]) * (1 - 0.2 * action[1])
        for _ in range(7):
            well, ill, _ = self.shares
            self.shares = self.shares + np.array([-contact * well * ill, contact * well * ill - 0.1 * ill, 0.1 * ill])
        self.week += 1
        cost = 100 * max(0, self.shares[1] - 0.05) + np.dot(action, [1.0, 0.2])
        return self.shares, -cost, self.shares[1] < 1e-4, self.week == 52, {}


class Health(Enum):
    GOOD, WORN, BROKEN = "good", "worn", "broken"


class Machines(gym.Env):
    """A list of enums, a weighted choice, `match`, and discrete observations and actions."""

    observation_space = spaces.MultiDiscrete([3, 3, 3])
    action_space = spaces.MultiDiscrete([2, 2, 2])

    def __init__(self):
        self.health = [Health.GOOD] * 3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        for i in range(3):
            self.health[i] = Health.GOOD
        self.shift = 0
        return self._observe(), {}

    def _observe(self):
        return np.array([list(Health).index(health) for health in self.health])

    def step(self, action):
        reward = 0
        for i, repair in enumerate(action):
            if repair:
                self.health[i], reward = Health.GOOD, reward - 2
                continue
            match self.health[i]:
                case Health.GOOD:
                    reward += 2
                    self.health[i] = list(Health)[self.np_random.choice(3, p=[0.8, 0.15, 0.05])]
                case Health.WORN:
                    reward += 1
                    if self.np_random.random() < 0.3:
                        self.health[i] = Health.BROKEN
        self.shift += 1
        return self._observe(), reward, False, self.shift >= 50, {}


class Irrigation(gym.Env):
    """Its reset calls SciPy, so initial states come from a pool."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        from scipy import stats

        super().reset(seed=seed)
        self.soil = {"holds": float(stats.norm.cdf(self.np_random.normal())) * 0.1 + 0.85}
        self.forecast = np.sort(self.np_random.exponential(0.05, 4))
        self.water, self.crop, self.day = 0.5, 0.0, 0
        return np.float32([self.water, self.crop, 0]), {}

    def step(self, action):
        rain = self.forecast[self.day // 30] * self.np_random.exponential()
        self.water = min(1.0, self.water * self.soil["holds"] + rain + 0.1 * float(action[0]))
        growth = np.interp(self.water, [0, 0.3, 0.7, 1], [0, 0.2, 1, 0.4])
        self.crop += growth / 120
        self.day += 1
        return np.float32([self.water, self.crop, rain]), growth - 0.5 * action[0], self.day == 120, False, {}


DOZEN = [Maze, Coins, Inventory, Trading, Battery, Drone, Queue, Thermostat, Parking, Epidemic, Machines, Irrigation]
