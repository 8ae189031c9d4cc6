"""The importer against ONNX Runtime, operator by operator, and the models that it refuses."""

import os

import numpy as np
import onnx
import pytest
from graphs import check, model, node, normal, runtime
from onnx import defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from lockstep_fhe import Error, FormatError, InvalidError, ckks

ROW, SEQUENCE, IMAGE = (6,), (4, 9), (4, 7, 6)
POSITIVE = node("Mul", ..., "x"), node("Add", ..., 1.0)
SHAPE_OF_ROWS = (
    node("Shape"),
    node("Gather", ..., 0),
    node("Unsqueeze", ..., [0]),
    node("Concat", ..., [-1], axis=0),
)

LINEAR = [
    (ROW, node("Gemm", ..., normal(6, 3), normal(3), alpha=0.5, beta=2.0)),
    (ROW, node("Gemm", ..., normal(20, 6), transB=1)),
    (ROW, node("MatMul", ..., normal(6))),
    (SEQUENCE, node("MatMul", ..., normal(9, 5))),
    (SEQUENCE, node("MatMul", normal(3, 4), ...)),
    (IMAGE, node("MatMul", ..., normal(4, 6, 2))),
    (SEQUENCE, node("Conv", ..., normal(5, 4, 3), normal(5), pads=[2, 1], strides=[2])),
    (SEQUENCE, node("Conv", ..., normal(4, 1, 2), dilations=[3], group=4)),
    (IMAGE, node("Conv", ..., normal(3, 4, 3, 3), normal(3), pads=[1, 1, 1, 1])),
    (IMAGE, node("Conv", ..., normal(6, 2, 2, 3), strides=[2, 3], pads=[0, 2, 1, 0], dilations=[2, 1], group=2)),
    *[
        (IMAGE, node("Conv", ..., normal(2, 4, 2, 3), strides=[2, 2], auto_pad=pad))
        for pad in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ],
    *[
        (shape, node("BatchNormalization", ..., *normal(3, shape[0]), normal(shape[0]) ** 2, epsilon=0.1))
        for shape in (ROW, SEQUENCE, IMAGE)
    ],
    (SEQUENCE, node("AveragePool", kernel_shape=[2], strides=[2], ceil_mode=1)),
    *[
        (IMAGE, node("AveragePool", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], count_include_pad=counts))
        for counts in (0, 1)
    ],
    (IMAGE, node("GlobalAveragePool")),
    (IMAGE, node("Add", ..., normal(4, 1, 6)), node("Sub", normal(7, 1), ...), node("Mul", ..., normal(6)), node("Neg")),
    (ROW, node("Div", ..., normal(6)), node("Sum", ..., "x", normal(6)), node("Mean", ..., "x")),
    (IMAGE, node("ReduceSum", ..., [1, -1], keepdims=0)),
    (IMAGE, node("ReduceMean", ..., [2]), node("Sub", "x", ...)),
    (IMAGE, node("Mul", ..., 2.0), node("Concat", ..., "x", ..., axis=-2)),
    (IMAGE, node("Slice", ..., [1, -1], [2**62, -100], [1, 3], [2, -2])),
    (IMAGE, node("Pad", ..., [0, 1, 0, 2, 0, 0, 1, -1], 3.0)),
    *[(SEQUENCE, node("Pad", ..., [0, 0, 2, 0, 1, 3], mode=mode)) for mode in ("edge", "reflect", "wrap")],
    (IMAGE, node("Transpose", perm=[0, 3, 1, 2]), node("Flatten")),
    (IMAGE, node("Reshape", ..., [0, -1, 3]), node("Unsqueeze", ..., [1, -1]), node("Squeeze", ..., [1])),
    (IMAGE, *SHAPE_OF_ROWS, node("Reshape", "x", ...), node("Identity"), node("Dropout"), node("Cast", to=1)),
    (SEQUENCE, node("Gather", ..., [[0, -1], [3, 3]], axis=2)),
    (SEQUENCE, node("Split", ..., [2, 7], axis=2, out="a b")),
    (ROW, node("Unsqueeze", ..., [1]), node("Expand", ..., [1, 3, 1])),
    (ROW, node("ConstantOfShape", [6], value=numpy_helper.from_array(normal(1))), node("Add", ..., "x")),
    (ROW, node("Range", 0.0, 3.0, 0.5), node("Mul", ..., "x")),
    *[(SEQUENCE, node(kind, axis=1)) for kind in ("Softmax", "LogSoftmax", "ArgMax", "ArgMin")],
    (ROW, node("Sigmoid")),
    (ROW, node("Sigmoid"), node("Greater", ..., 0.6)),
    (ROW, node("Less", ..., normal(6))),
    (ROW, node("LogSoftmax"), node("Exp")),
    (ROW, node("ArgMax", axis=1, keepdims=0), node("Gather", np.arange(10, 16), ...)),
]

PLAIN = "Relu LeakyRelu Abs Tanh Exp Erf Softplus HardSigmoid HardSwish Mish Gelu Elu Selu"
CURVED = [
    *[(ROW, node(kind)) for kind in PLAIN.split()],
    *[(ROW, *POSITIVE, node(kind)) for kind in ("Sqrt", "Log", "Reciprocal")],
    (ROW, *POSITIVE, node("Reshape", ..., [0, 6, 1]), node("ReduceLogSum", ..., [1], keepdims=0), node("Div", "x", ...)),
    (ROW, node("Sigmoid"), node("MatMul", ..., normal(6, 2))),
    (ROW, node("Sigmoid"), node("Mul", ..., "x")),
    (SEQUENCE, node("LayerNormalization", ..., normal(9), normal(9, seed=1))),
    (ROW, node("Gelu", approximate="tanh")),
    (ROW, node("Clip", ..., 0.0, 1.5)),
    (ROW, node("Clip", ..., "", 0.5)),
    (SEQUENCE, node("PRelu", ..., normal(4, 1))),
    *[(ROW, node("Pow", ..., exponent)) for exponent in (2, 3.0, 5)],
    *[(ROW, node(kind, ..., normal(6))) for kind in ("Max", "Min")],
    (SEQUENCE, node("Transpose", perm=[0, 2, 1]), node("MatMul", "x", ...)),
    (SEQUENCE, node("MaxPool", kernel_shape=[2], strides=[2], ceil_mode=1)),
    (IMAGE, node("MaxPool", kernel_shape=[2, 2], strides=[2, 2])),
    (IMAGE, node("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])),
    ((3, 2, 2), node("GlobalMaxPool")),
    *[(SEQUENCE, node(f"Reduce{kind}", ..., [1])) for kind in ("Max", "Min", "Prod", "SumSquare", "L1", "L2", "LogSumExp")],
]


def name_of(case):
    return "-".join(kind for kind, *_ in case[1:])


@pytest.mark.parametrize("case", LINEAR, ids=name_of)
def test_linear_operators_take_one_level_however_many_they_are(case):
    assert check(model(*case), normal(200, *case[0]), encrypt=True).client_spec().params.depth == 1


@pytest.mark.parametrize("case", CURVED, ids=name_of)
def test_other_operators(case):
    check(model(*case), normal(200, *case[0]), encrypt="LOCKSTEP_SLOW" in os.environ)


ADDED = node("Cast", to=1), node("Add", ..., "x")
CLASS = node("ArgMax", axis=1, keepdims=0, out="class")
TURNED = node("Transpose", perm=[1, 0])
FINE_POINTS = [
    (ROW, node("Cast", [200], to=onnx.TensorProto.INT8), *ADDED),
    (ROW, node("CastLike", [0.5], [True]), *ADDED),
    (ROW, node("ReduceMean", [1, 2]), *ADDED),
    (ROW, node("ReduceMean", [1] * 49), *ADDED),
    (ROW, node("ReduceProd", np.zeros(0)), node("Concat", ..., [2.0] * 5, axis=0), *ADDED),
    (ROW, node("Pow", [2], [-1]), *ADDED),
    (ROW, node("MatMul", [[3]], [[1]]), node("Div", ..., [2]), *ADDED),
    (ROW, node("Mod", [7, -7, 6] * 2, [-3, -3, -3, 3, 3, 3]), *ADDED),
    (ROW, node("Min", [5], [2**63 - 1]), node("Min", [2**63 - 1], ...), *ADDED),
    (ROW, node("Mul", 10.0, 0.7), node("Floor"), *ADDED),
    (ROW, node("Where", [True], [1.0], [np.inf]), *ADDED),
    (ROW, node("Gemm", ..., normal(6, 2), [np.nan, 1.0], beta=0.0)),
    (ROW, node("Pad", ..., [0, 1, 0, 0], -3e38), node("Slice", ..., [1], [9], [1])),
    (ROW, node("Pad", ..., [0, -3, 0, 2], mode="wrap")),
    (ROW, node("Dropout", ..., 0.5, False)),
    (ROW, CLASS, node("Sub", ..., 3), node("Gather", np.arange(10, 16), ...)),
    (ROW, CLASS, node("Cast", to=onnx.TensorProto.UINT8)),
    (ROW, TURNED, node("MatMul", normal(2, 6), ...), TURNED),
    ((1,), node("Pow", ..., [2.0, 2.0, 2.0])),
    ((3, 1, 1), node("Squeeze"), node("Gemm", ..., normal(3, 2))),
    ((2, 3), node("AveragePool", kernel_shape=[4], strides=[2], ceil_mode=1)),
]


@pytest.mark.parametrize("case", FINE_POINTS, ids=name_of)
def test_fine_points_of_the_specification(case):
    check(model(*case), normal(20, *case[0]), encrypt=False)


@pytest.mark.parametrize("older", [node("Softmax"), node("Split", axis=1, split=[1, 3], out="a b")], ids=["Softmax", "Split"])
def test_scikit_learns_older_opsets_keep_their_meanings(older):
    check(model(SEQUENCE, older, opset=11, producer="skl2onnx"), normal(20, *SEQUENCE), encrypt=False)


def test_a_log_softmax_is_finite_where_its_softmax_rounds_to_zero():
    check(model(ROW, node("LogSoftmax")), 1000 * normal(20, *ROW), encrypt=False)


def test_gemm_takes_stacks_since_opset_29():
    proto, samples = model(SEQUENCE, node("Gemm", ..., normal(4, 2), transA=1), opset=29), normal(20, *SEQUENCE)
    [wanted] = ReferenceEvaluator(proto).run(None, {"x": samples})
    np.testing.assert_allclose(ckks.compile(proto, samples).evaluate(samples), wanted, atol=1e-5)


def test_every_attribute_of_a_supported_operator_is_known():
    """Each node has all the attributes that any opset from 13 on gives it. Those of a constant's other kinds are left out."""
    schemas = [schema for schema in defs.get_all_schemas_with_history() if schema.domain in ("", "ai.onnx.ml")]
    schemas = [own for own in schemas if own.domain or own.since_version > 13 or is_in_opset_13(own)]

    def refusal(schemas):
        proto = model(ROW, node("Neg"))
        for schema in schemas:
            made = helper.make_node(schema.name, [], [], domain=schema.domain)
            for name in schema.attributes.keys() - {"sparse_value", "value_string", "value_strings"}:
                made.attribute.add(name=name, type=schema.attributes[name].type.value)
            proto.graph.node.append(made)
        with pytest.raises(InvalidError) as raised:
            ckks.compile(proto, normal(2, 6))
        return str(raised.value)

    unknown = refusal({schema.name: schema for schema in schemas}.values())
    cause = refusal(schema for schema in schemas if f"({schema.name})" not in unknown)
    assert "it lacks input 0" in cause and "attribute" not in cause


def is_in_opset_13(schema):
    return schema.since_version == defs.get_schema(schema.name, 13).since_version


@pytest.mark.parametrize(
    ("batch", "nodes"),
    [
        (None, [TURNED, node("Softmax", axis=1), TURNED]),
        (None, [node("ReduceMax", ..., [0]), node("Add", ..., "x")]),
        (None, [node("Gather", ..., [0]), node("Add", ..., "x")]),
        (None, [TURNED, node("MatMul", "x", ...)]),
        (4, [node("Add", ..., normal(4, 6)), node("Reshape", ..., [4, -1])]),
    ],
)
def test_a_model_that_mixes_its_samples_is_refused(batch, nodes):
    with pytest.raises(InvalidError, match="depends on the rest of the batch; .* with a batch of 1"):
        ckks.compile(model(ROW, *nodes, batch=batch), normal(8, 6))


def test_an_input_of_integers_must_be_cast_before_any_arithmetic():
    samples = np.arange(48, dtype=np.uint8).reshape(8, 6)
    with pytest.raises(InvalidError, match="cast the model's input to floats first"):
        ckks.compile(model(ROW, node("Sub", ..., np.uint8([9])), dtype=np.uint8), samples)
    check(model(ROW, node("Cast", to=1), node("Neg"), dtype=np.uint8), samples, encrypt=False)


def test_a_function_that_is_spelt_in_several_nodes_is_one_polynomial():
    gelu = node("Div", ..., 2**0.5), node("Erf"), node("Add", ..., 1.0), node("Mul", ..., "x"), node("Mul", ..., 0.5)
    plan = str(check(model(ROW, *gelu, opset=13), normal(200, 6), encrypt=True))
    assert plan.count("polynomial") == 1 and "product" not in plan


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch", [1, 4, None])
def test_older_forms_fixed_batches_and_doubles(batch, dtype):
    nodes = node("ReduceMean", axes=[2]), node("Reshape", ..., [batch or -1, 24]), node("MatMul", ..., normal(24, 2))
    check(model(IMAGE, *nodes, opset=13, batch=batch, dtype=dtype), normal(8, *IMAGE).astype(dtype), encrypt=False)


def test_weights_may_be_beside_the_model_but_not_outside_its_folder(tmp_path):
    proto, samples, folder = model(ROW, node("MatMul", ..., normal(6, 3))), normal(8, 6), tmp_path / "model"
    [wanted] = runtime(proto, samples)
    folder.mkdir()
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    np.testing.assert_allclose(ckks.compile(folder / "m.onnx", samples).evaluate(samples), wanted, atol=1e-5)

    (folder / "m.data").rename(tmp_path / "m.data")
    (folder / "link").symlink_to(tmp_path / "m.data")
    (folder / "short").write_bytes(bytes(71))
    outside = "not a file inside the model's folder"
    for location, cause in [
        ("../m.data", outside),
        (tmp_path / "m.data", outside),
        ("link", outside),
        ("m.data", "could not read the weights in `m.data`"),
        ("short", "could not read the weights in `short`"),
    ]:
        proto.graph.initializer[0].external_data[0].value = str(location)
        (folder / "m.onnx").write_bytes(proto.SerializeToString())
        with pytest.raises(Error, match=cause):
            ckks.compile(folder / "m.onnx", samples)
    with pytest.raises(InvalidError, match="open the model by its path"):
        ckks.compile(proto, samples)

    [length] = [entry for entry in proto.graph.initializer[0].external_data if entry.key == "length"]
    length.value = "36"
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(InvalidError, match="its shape takes 72 bytes"):
        ckks.compile(folder / "m.onnx", samples)


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (model(ROW, node("Sin"), node("Relu"), node("LSTM")), r"2 nodes .*\n  `sin0` \(Sin\): .*\n  `lstm2` \(LSTM\)"),
        (model(ROW, node("Floor"), node("Cast", "x", to=7)), r"`floor0` \(Floor\): .*constant\n  `cast1` \(Cast\): it rounds"),
        (model(ROW, node("Relu"), opset=12), "opset 12; export it with opset 13"),
        (model(ROW, node("Softmax"), node("MatMul", ..., normal(6, 2))), "`softmax0` can only be done by the client"),
        (model(ROW, node("ReduceMean", ..., [0])), "the batch"),
        (model(ROW, node("Log")), "`log0` is not a finite number"),
        (model(ROW, node("MatMul", ..., normal(5, 2))), r"\[1, 6\] and \[5, 2\]"),
        (model(ROW, node("Expand", ..., [2**20, 2**20, 1, 1])), "too large"),
        (model((2, 3), node("Relu")), r"the shape \[50, 6\], but the model takes \[samples, 2, 3\]"),
        (model(ROW, node("LeakyRelu", alpha=2)), "`alpha` must have the type Float"),
        (model(ROW, node("Add", ..., normal(6), axis=1)), "`axis` is not supported"),
        (model(ROW, node("Dropout", ..., 0.5, True)), "training mode"),
        (model(ROW, node("BatchNormalization", ..., *normal(4, 6), out="a b c d e"), opset=13), "training mode"),
        (model(ROW, node("Dropout", out="a b")), "`b` is a further output of `dropout0`"),
        (model(ROW, node("Cast", [1.5], to=onnx.TensorProto.FLOAT8E4M3FN), *ADDED), "type number 17"),
        (model(ROW, node("Split", ..., [2, 2], axis=1, out="a b")), "must add up to 6"),
        (model(ROW, CLASS, node("Gather", 2**60 + np.arange(6), ...)), r"below 2\^53"),
        (model(ROW, CLASS, node("Gather", np.arange(6) * 100, ...), node("Cast", to=onnx.TensorProto.INT8)), "fewer bits"),
        (model(ROW, node("Concat", np.array(["a"], object), np.array(["b"], object), axis=0)), "different strings"),
        (model(ROW, node("Slice", ..., [1, 0], [3, 1], [1, -1])), "names axis 1 twice"),
        (model(ROW, node("Pad", ..., [1, 1, 1, 1], "", [1, 1])), "names axis 1 twice"),
        (model(ROW, node("ReduceMax", np.zeros(0)), node("Concat", ..., "x", axis=0)), "no element to choose from"),
    ],
    ids=range(22),
)
def test_a_refusal_names_its_cause(proto, cause):
    with pytest.raises(InvalidError, match=cause):
        ckks.compile(proto, normal(50, 6))


EMPTY_AND_WIDE = node("Slice", "x", [0], [0], [1], out="empty"), *[node("Expand", "empty", [2**24, 1, 0])] * 17
MANY_TABLES = (
    CLASS,
    *[node("Expand", "x", [2**21, 1, 6])] * 21,
    node("ConstantOfShape", [2**20], out="table"),
    *[node("Gather", "table", "class")] * 4,
)


@pytest.mark.parametrize("nodes", [EMPTY_AND_WIDE, MANY_TABLES], ids=["empty tensors", "tables"])
def test_all_that_a_graph_may_hold_counts_towards_its_limit(nodes):
    with pytest.raises(InvalidError, match="the model is too large"):
        ckks.compile(model(ROW, *nodes, node("Neg", "x"), batch=1), normal(50, 6))


def test_a_file_of_another_kind_is_refused(root):
    with pytest.raises(FormatError, match="README.md.*not an ONNX model"):
        ckks.compile(root / "README.md", normal(50, 6))


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize("name", ["dense", "pooled", "sequence", "residual", "gated"])
def test_pytorchs_models(root, name, exporter):
    proto = onnx.load(root / f"python/tests/exported/{name}-{exporter}.onnx")
    shape = [axis.dim_value for axis in proto.graph.input[0].type.tensor_type.shape.dim[1:]]
    check(proto, normal(200, *shape), encrypt="LOCKSTEP_SLOW" in os.environ and exporter == "dynamo")
