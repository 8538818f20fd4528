"""A policy as an ONNX model of one step. Its state goes in as inputs and comes back as `next_` outputs."""

from typing import Any

import numpy as np

from toddle.core.errors import require
from toddle.export.blueprint import Blueprint

onnx = require("onnx", "onnx")

_OPSET, _IR_VERSION = 17, 8
"""The versions of ONNX 1.12, which runtimes since 2022 read."""
FLOAT, INTEGER, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
_ACTIVATIONS = {"tanh": "Tanh", "relu": "Relu", "linear": "Identity"}


class OnnxGraph:
    """Nodes under construction. An operand is a node's name, a table's name or a constant."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._tables = blueprint.tables()
        self._constants: dict[str, np.ndarray] = {}
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, operator: str, *operands: Any, named: str = "", **attributes: Any) -> str:
        name = named or f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(onnx.helper.make_node(operator, list(map(self._name, operands)), [name], **attributes))
        return name

    def input(self, name: str, kind: int, *shape: int) -> str:
        self._inputs.append(onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        return name

    def output(self, name: str, value: str, kind: int, *shape: int) -> None:
        self("Cast", value, to=kind, named=name)
        self._outputs.append(onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape]))

    def columns(self, value: str, start: int, stop: int) -> str:
        return self("Slice", value, [start], [stop], [1])

    def finished(self) -> Any:
        constants = [onnx.numpy_helper.from_array(values, name) for name, values in self._constants.items()]
        return onnx.helper.make_graph(self._nodes, "policy", self._inputs, self._outputs, constants)

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str) and operand not in self._tables:
            return operand
        name = operand if isinstance(operand, str) else f"constant_{len(self._constants)}"
        values = np.asarray(self._tables.get(name, operand))
        self._constants[name] = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        return name


def onnx_model(blueprint: Blueprint) -> bytes:
    graph, network = OnnxGraph(blueprint), blueprint.policy.architecture
    observation = graph.input("observation", FLOAT, network.inputs)
    signal = observation
    if mirror := network.mirror:
        phase = graph.input("phase", INTEGER)
        reflected = graph("Unsqueeze", graph("GreaterOrEqual", phase, mirror.steps), [1])
        signal = _reflect(graph, signal, "input", reflected)
    signal, memories = _through_layers(graph, blueprint, signal)
    action = _decode(graph, blueprint, _reflect(graph, signal, "output", reflected) if mirror else signal)
    if memories:
        graph.output("next_memory", graph("Concat", *memories, axis=1), FLOAT, network.memory_size)
    if mirror:
        graph.output("next_phase", graph("Mod", graph("Add", phase, 1), 2 * mirror.steps), INTEGER)
    metadata = {"observation": "; ".join(blueprint.layout())}
    if labels := blueprint.labels:
        metadata |= {"action": "; ".join(blueprint.action_layout()), "control_hz": f"{labels.control_hz:g}"}
    if blueprint.driver:
        metadata |= blueprint.driver.extend_onnx(graph, observation, action)
    model = onnx.helper.make_model(
        graph.finished(),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="toddle",
        doc_string=blueprint.title,
    )
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _reflect(graph: OnnxGraph, values: str, side: str, reflected: str) -> str:
    image = graph("Mul", graph("Gather", values, f"{side}_sources", axis=1), f"{side}_signs")
    return graph("Where", reflected, image, values)


def _through_layers(graph: OnnxGraph, blueprint: Blueprint, signal: str) -> tuple[str, list[str]]:
    """Return the raw outputs, and the pieces of the next memory."""
    network, memories = blueprint.policy.architecture, []
    if network.memory_size:
        graph.input("memory", FLOAT, network.memory_size)
    if blueprint.policy.scaling:
        signal = graph("Mul", graph("Sub", signal, "mean"), "gain")
    for number, layer in enumerate(network.layers):
        if layer.recalls.stop > layer.recalls.start:
            signal = graph("Concat", signal, graph.columns("memory", layer.recalls.start, layer.recalls.stop), axis=1)
        signal = graph("MatMul", signal, f"weights_{number}")
        if network.bias:
            signal = graph("Add", signal, f"biases_{number}")
        if number < len(network.hidden):
            signal = graph(_ACTIVATIONS[network.activation], signal)
            if network.recurrent == "elman":
                memories.append(signal)
    return signal, [graph("Tanh", signal)] if network.recurrent == "output" else memories


def _decode(graph: OnnxGraph, blueprint: Blueprint, raw: str) -> str:
    space, kind = blueprint.policy.action_space, INTEGER
    if blueprint.policy.task.mask:
        # An allowed output beats the forbidden ones even if it is not finite.
        least = np.finfo(np.float32).min
        finite = graph("Where", graph("Greater", raw, least), raw, least)
        raw = graph("Where", graph.input("mask", BOOL, space.size), finite, -np.inf)
    if space.kind == "choices":
        chosen = [
            graph("Add", graph("ArgMax", graph.columns(raw, first, first + count), axis=1), lowest)
            for first, count, lowest in blueprint.choices
        ]
        action = graph("Concat", *chosen, axis=1)
    elif space.kind == "switches":
        action = graph("Greater", raw, 0.0)
    else:
        squashed = graph("Mul", graph("Tanh", raw), "action_half")
        action = graph("Add", graph("Where", graph("Greater", "action_bounded", 0.0), squashed, raw), "action_middle")
        action = graph("Min", graph("Max", action, "action_low"), "action_high")
        action, kind = (graph("Round", action), INTEGER) if blueprint.box.whole else (action, FLOAT)
    graph.output("action", graph("Reshape", action, [-1, *space.shape]), kind, *space.shape)
    return action
