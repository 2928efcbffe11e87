"""Exports the steps to ONNX, and opens them in onnxruntime.

A stored graph takes its weights as inputs. So it is small, and serves every model of one architecture.
"""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import DecodeError
from torch import Tensor, nn

from mmsimt.backends.steps import Named, StepFunction, Steps
from mmsimt.models.model import Model
from mmsimt_common.files import cache_folder, checksum, digest, replacing
from mmsimt_common.progress import activity

OPSET = 23  # the first with an operator for attention
LEVELS = 63  # of a weight under int8; with more, processors without VNNI would overflow
BY_PIECE = ("embedding.weight", "output_weight")  # the weights whose rows may vary, so that any vocabulary will do

_PACKAGE = Path(__file__).parent.parent


class Graph:
    """Called with named arrays, of which it takes those that it needs."""

    def __init__(self, model: onnx.ModelProto, weights: Named, int8: bool) -> None:
        _fill(model, {name: weight.numpy() for name, weight in weights.items()}, int8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_mem_pattern = False  # it would plan anew for each shape
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle graphs would hold the cores
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self.inputs = [each.name for each in self._session.get_inputs()]
        self.outputs = [each.name for each in self._session.get_outputs()]
        self.caches = {each.name: each.shape[1] for each in self._session.get_inputs() if "cached/" in each.name}

    def __call__(self, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(self.outputs, {name: arrays[name] for name in self.inputs})


def load_graphs(model: Model) -> dict[str, Graph]:
    """By the name of the step. They keep the weights that the model has now, and torch's count of threads."""
    with torch.inference_mode(False):
        steps = Steps(model)
        weights = {name: weight.detach() for name, weight in (*steps.named_parameters(), *steps.named_buffers())}
        examples = steps.examples(model.card.detector.width if model.card.detector else 0)
        code = [checksum(path) for part in ("backends", "models") for path in sorted((_PACKAGE / part).rglob("*.py"))]
        shapes = {name: weight.shape[name.endswith(BY_PIECE) :] for name, weight in weights.items()}
        name = digest([model.card.model.model_dump(mode="json"), shapes, code, torch.__version__])
        folder = cache_folder() / "graphs" / name
        stored = {step: _read(folder / f"{step}.onnx") for step in examples}
        if missing := [step for step, graph in stored.items() if graph is None]:
            with filelock.FileLock(folder / ".lock"), activity("Making a faster form of this architecture, once"):
                for step in missing:
                    stored[step] = _export(steps, weights, *examples[step], folder / f"{step}.onnx")
    int8 = model.precision == "int8"
    return {step: Graph(graph, weights, int8 and step != "writing") for step, graph in stored.items() if graph}


def _read(path: Path) -> onnx.ModelProto | None:
    """None if it is missing or damaged."""
    try:
        model = onnx.load(path)
    except (OSError, DecodeError):
        return None
    return model if model.opset_import else None


class _Unweighted(nn.Module):
    def __init__(self, run: Callable[[Named, Named], Named]) -> None:
        super().__init__()
        self.run = run

    def forward(self, weights: Named, inputs: Named) -> Named:
        return self.run(weights, inputs)


@torch.no_grad()
def _export(steps: Steps, weights: Named, step: StepFunction, inputs: Named, path: Path) -> onnx.ModelProto:
    def varying(name: str, values: Tensor) -> dict[int, object]:
        """All of an input's sizes but a vector's width."""
        count = values.ndim - (values.is_floating_point() and name != "scores")
        return dict.fromkeys(range(count if name in inputs else name.endswith(BY_PIECE)), torch.export.Dim.AUTO)

    def run(own: Named, named: Named) -> Named:
        outputs = torch.func.functional_call(steps, own, (step, named))
        names[:] = outputs
        return outputs

    names: list[str] = []
    arguments = {"weights": weights, "inputs": inputs}
    shapes = {kind: {name: varying(name, own) for name, own in named.items()} for kind, named in arguments.items()}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Unweighted(run).eval(),
            kwargs=arguments,
            input_names=[*weights, *inputs],
            dynamic_shapes=shapes,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for value, name in zip(program.model.graph.outputs, names, strict=True):
        value.name = name
    model = program.model_proto
    used = {name for node in model.graph.node for name in node.input}
    _keep_inputs(model.graph, lambda name: name in used)
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, which are most of the file
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())
    return model


def _fill(model: onnx.ModelProto, weights: dict[str, np.ndarray], int8: bool) -> None:
    """Makes the weights constants, which onnxruntime can pack."""
    graph, constants = model.graph, dict(weights)
    if int8:
        constants |= _quantize(model, weights)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(onnx.numpy_helper.from_array(constants[name], name) for name in constants.keys() & used)
    _keep_inputs(graph, lambda name: name not in weights)


def _quantize(model: onnx.ModelProto, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Turns each product with a weight into one of integers, with a scale for each output. Gives the new constants."""
    nodes, constants = list(model.graph.node), {}
    matrices = {node.output[0]: node.input[0] for node in nodes if node.op_type == "Transpose"}
    for node in nodes:
        name = matrices.get(node.input[1], node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
        if name in weights and len(node.input) == 2:
            scales = constants[f"{name}/scales"] = np.abs(weights[name]).max(1).clip(min=1e-20) / LEVELS
            constants[f"{name}/levels"] = np.rint(weights[name].T / scales).astype(np.int8)
            inputs = [node.input[0], f"{name}/levels", f"{name}/scales"]
            node.CopyFrom(onnx.helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain="com.microsoft"))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return constants


def _keep_inputs(graph: onnx.GraphProto, wanted: Callable[[str], bool]) -> None:
    for value in [value for value in graph.input if not wanted(value.name)]:
        graph.input.remove(value)
