"""The CUDA kernels at opset 18 that ONNX Runtime's docs/OperatorKernels.md lists, for the operators that we use.

Asking ONNX Runtime itself crashes without a GPU. An operator that is not here fails the test until it is looked up.
"""

import onnx

_FLOATS = {"float", "float16"}
_NUMBERS = _FLOATS | {"int64"}
_ANY = _NUMBERS | {"bool", "int32"}
_KERNELS = {
    operator: types
    for operators, types in [
        ("Cast Concat ConstantOfShape Equal Expand Flatten Gather GatherElements Identity Reshape", _ANY),
        ("ScatterND Shape Slice Split Squeeze Transpose Unsqueeze", _ANY),
        ("Abs Add Clip Div Greater GreaterOrEqual Less Max Mul Neg ReduceMax ReduceSum Sub Where", _NUMBERS),
        ("Conv Erf Exp Floor GRU Gemm LayerNormalization MatMul MaxPool Relu Sigmoid Softmax Sqrt Tanh", _FLOATS),
        ("Softplus", _FLOATS),
        ("Pad", _FLOATS | {"bool"}),
        ("Range", {"float", "int64"}),
    ]
    for operator in operators.split()
}


def missing_kernels(content):
    """The (operator, type) pairs of a graph that would fall back to the CPU."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content))
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 18)]
    graph = model.graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    used = {
        (node.op_type, onnx.TensorProto.DataType.Name(types[node.input[node.op_type == "Where"]]).lower())
        for node in graph.node
        if node.op_type != "Constant"
    }
    return {(operator, kind) for operator, kind in used if kind not in _KERNELS.get(operator, ())}
