"""Film a robot at three moments of its search, side by side. This makes the README's film.

python examples/learning_film.py examples/robots/pup.xml learning.gif
"""

import sys

import numpy as np
from PIL import Image, ImageDraw

import toddle

MOMENTS = (0.5, 2, 10)
"""Seconds of search."""
SIZE, FILMED_SECONDS, FRAMES_A_SECOND = (256, 192), 5, 12.5


def policies(robot):
    """The leader at each moment but the last, and then the champion."""
    leaders = []

    def keep(generation):
        if len(leaders) < len(MOMENTS) - 1 and generation.seconds >= MOMENTS[len(leaders)]:
            leaders.append(generation.policy())

    run = toddle.evolve(robot, seconds=MOMENTS[-1], seed=0, callback=keep)
    return [*leaders, run.policy]


def frames(robot, policy, title):
    env = toddle.robot_env(robot, render_mode="rgb_array")
    steps_a_second, (observation, info), fallen = env.metadata["render_fps"], env.reset(seed=0), False
    for _ in range(int(FILMED_SECONDS * FRAMES_A_SECOND)):
        for _ in range(round(steps_a_second / FRAMES_A_SECOND)):
            if not fallen:
                observation, _, fallen, _, info = env.step(policy.act(observation))
        image = Image.fromarray(env.render()).resize(SIZE, Image.Resampling.LANCZOS)
        caption = f"{title}: {info['distance_m']:z.1f} m"
        ImageDraw.Draw(image).text((8, 6), caption, "white", font_size=15, stroke_width=2, stroke_fill="black")
        yield np.asarray(image)
    env.close()


if __name__ == "__main__":
    robot, out = sys.argv[1:]
    titles = [f"After {seconds} s of search" for seconds in MOMENTS]
    films = [list(frames(robot, policy, title)) for policy, title in zip(policies(robot), titles, strict=True)]
    strips = [Image.fromarray(np.hstack(moment)) for moment in zip(*films, strict=True)]
    palette = strips[len(strips) // 2].quantize(64)
    first, *rest = (strip.quantize(palette=palette, dither=Image.Dither.NONE) for strip in strips)
    first.save(out, save_all=True, append_images=rest, duration=1000 / FRAMES_A_SECOND, loop=0)
