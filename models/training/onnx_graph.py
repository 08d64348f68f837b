"""Writes an ONNX graph node by node.

torch's exporters cannot emit the bit cast behind our logarithm, and take seconds and hundreds of megabytes.
onnx is imported where it is used: a gateway's trainer writes no graph, and saves 12 MB.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto

OPSET = 26
IR_VERSION = 13
FEATURES = "features"
FLOAT, INT32 = 1, 6  # in ONNX's TensorProto.DataType


class Graph:
    """Values are known by name: `FEATURES`, a weight's name, or what `add` returned."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        from onnx import helper

        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def reshape(self, value: str, *shape: int) -> str:
        return self.add("Reshape", value, np.array(shape, np.int64))

    def linear(self, value: str, layer: str) -> str:
        """Applies the `torch.nn.Linear` of that name to a matrix."""
        return self.add("Gemm", value, f"{layer}.weight", f"{layer}.bias", transB=1)

    def serialize(self, output: str, columns: int, classes: int, weights: Mapping[str, np.ndarray]) -> bytes:
        from onnx import helper

        graph = helper.make_graph(
            self._nodes,
            "meterwatch",
            [helper.make_tensor_value_info(FEATURES, FLOAT, ["rows", columns])],
            [helper.make_tensor_value_info(output, FLOAT, ["rows", classes])],
            [*self._constants, *(_placeholder(name, array.shape) for name, array in weights.items())],
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        )
        return model.SerializeToString()

    def _constant(self, value: np.ndarray | np.generic) -> str:
        from onnx import numpy_helper

        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _placeholder(name: str, shape: tuple[int, ...]) -> "TensorProto":
    from onnx import TensorProto

    tensor = TensorProto(name=name, dims=shape, data_type=FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights")
    return tensor
