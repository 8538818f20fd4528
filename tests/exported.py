"""Exported policies, compiled or loaded, behind one interface: many single steps from given states."""

import ctypes
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

import toddle
from toddle.core.spaces import describe
from toddle.core.task_spec import TaskSpec
from toddle.policy.architecture import Architecture
from toddle.policy.scaling import Scaling

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion", "-O2"]
STEPS = """
#include <string.h>
#include "policy.h"
void steps(int count, const float *seen, float *memory, long *phase, float *actions) {
    for (int n = 0; n < count; n++, seen += TODDLE_OBSERVATIONS, actions += TODDLE_ACTIONS, memory += MEMORY, phase++) {
        toddle_state state;
        toddle_reset(&state);
#if MEMORY
        memcpy(state.memory, memory, sizeof state.memory);
#endif
#if MIRROR
        state.phase = (unsigned long)*phase;
#endif
        toddle_act(&state, seen, actions);
#if MEMORY
        memcpy(memory, state.memory, sizeof state.memory);
#endif
#if MIRROR
        *phase = (long)state.phase;
#endif
    }
}
"""


def random_policy(observations, actions, name="Toy-v0", scaled=True, **network):
    random = np.random.default_rng(0)
    observations, actions = describe(observations), describe(actions)
    shape = Architecture(inputs=observations.size, outputs=actions.size, **network)
    scaling = Scaling(*random.uniform(0.2, 1, (2, shape.inputs)).astype(np.float32)) if scaled else None
    return toddle.Policy(TaskSpec(name=name), shape, observations, actions, random.normal(0, 0.6, shape.size), scaling)


def compiled(folder, source, *flags):
    (folder / "main.c").write_text(source)
    command = ["gcc", "-std=c99", *STRICT, *flags, "-shared", "-fPIC", "main.c", "-o", "main.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "main.so"))

    def call(name, *arguments):
        return getattr(library, name)(*(a.ctypes if isinstance(a, np.ndarray) else a for a in arguments))

    return call


def module(policy, folder, **options):
    loaded = SimpleNamespace()
    exec(toddle.write_export(policy, folder / "policy.py", **options).read_text(), vars(loaded))
    return loaded


def session(policy, folder, **options):
    path = str(toddle.write_export(policy, folder / "policy.onnx", **options))
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, settings)


def c_steps(policy, folder, observations, flat, memory, phase):
    toddle.write_export(policy, folder / "policy.h")
    network = policy.architecture
    call = compiled(folder, STEPS, f"-DMEMORY={network.memory_size}", f"-DMIRROR={int(bool(network.mirror))}")
    actions = np.empty((len(flat), *policy.action_space.shape), np.float32)
    call("steps", len(flat), flat, memory := memory.copy(), phase := phase.copy(), actions)
    return actions, memory, phase


def python_steps(policy, folder, observations, flat, memory, phase):
    loaded, rows = module(policy, folder), []
    for observation, loaded.memory, loaded.phase in zip(observations, memory.tolist(), phase.tolist(), strict=True):
        rows.append((loaded.act(observation), loaded.memory, loaded.phase))
    return tuple(map(np.array, zip(*rows, strict=True)))


def onnx_steps(policy, folder, observations, flat, memory, phase):
    model, given = session(policy, folder), {"observation": flat, "memory": memory, "phase": phase}
    values = model.run(None, {each.name: given[each.name] for each in model.get_inputs()})
    found = {each.name: value for each, value in zip(model.get_outputs(), values, strict=True)}
    return found["action"], found.get("next_memory", memory), found.get("next_phase", phase)
