"""Small ONNX models for the tests, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from lockstep_fhe import ckks


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def node(kind, *inputs, out=None, **attributes):
    """An input is a name, a constant, or `...` for the result of the node before, which is at first the model's input."""
    return kind, inputs or (...,), out, attributes


def model(shape, *nodes, opset=20, batch="batch", dtype=np.float32, producer=""):
    """Its input is `x`, and its outputs are the last node's."""
    made, constants, outputs = [], [], ["x"]

    def name_of(given):
        if given is ... or isinstance(given, str):
            return outputs[0] if given is ... else given
        values = np.asarray(given)
        constants.append(
            numpy_helper.from_array(values.astype(dtype if values.dtype.kind == "f" else values.dtype), f"c{len(constants)}")
        )
        return constants[-1].name

    for kind, inputs, out, attributes in nodes:
        names = [name_of(given) for given in inputs]
        outputs = (out or f"v{len(made)}").split()
        made.append(helper.make_node(kind, names, outputs, name=f"{kind.lower()}{len(made)}", **attributes))
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [batch, *shape])
    graph = helper.make_graph(made, "test", [x], [onnx.ValueInfoProto(name=name) for name in outputs], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9, producer_name=producer)


def runtime(proto, samples):
    """ONNX Runtime's outputs, for a model of a free or a fixed batch size."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    [given] = session.get_inputs()
    batch = given.shape[0] if isinstance(given.shape[0], int) else len(samples)
    runs = [session.run(None, {given.name: part}) for part in np.split(samples, len(samples) // batch)]

    def joined(parts):
        """A ZipMap gives a dictionary for each sample."""
        return np.concatenate([[list(row.values()) for row in part] if isinstance(part, list) else part for part in parts])

    return [joined(parts) for parts in zip(*runs, strict=True)]


def listed(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def encrypted(program, samples):
    client = program.client_spec().generate_key()
    return client.decrypt(ckks.Evaluator(client.server_key(), "cpu").run(program, client.encrypt(samples)))


def check(proto, samples, encrypt):
    """The clear program is the model, the simulator is near it, and encryption gives what the simulator said."""
    program = ckks.compile(proto, samples)
    predicted = listed(program.simulate(samples))
    for wanted, clear, near in zip(runtime(proto, samples), listed(program.evaluate(samples)), predicted, strict=True):
        assert clear.shape == wanted.shape
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(clear, wanted, rtol=1e-4, atol=1e-4)
            assert np.sqrt(np.mean((near - wanted) ** 2)) < 0.02 * wanted.std()
        else:
            assert clear.tolist() == wanted.tolist() and np.mean(near == wanted) > 0.95
    if encrypt:
        for found, near in zip(listed(encrypted(program, samples[:5])), predicted, strict=True):
            if near.dtype.kind == "f":
                np.testing.assert_allclose(found, near[:5], atol=1e-3 * np.abs(near).max())
            else:
                assert found.tolist() == near[:5].tolist()
    return program
