"""CKKS's arrays against NumPy, and the rows of slots of CKKS and BFV."""

import math

import expressions
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from lockstep_fhe import Error, ExhaustedError, InvalidError, UnsupportedError, bfv, ckks


@st.composite
def arithmetic(draw):
    shapes = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=3, max_side=3)).input_shapes
    a, b = (draw(hnp.arrays(float, shape, elements=st.integers(-8, 8).map(lambda n: n / 4))) for shape in shapes)
    options = {"axis": draw(st.none() | hnp.valid_tuple_axes(a.ndim, min_size=1)), "keepdims": draw(st.booleans())}
    functions = [
        lambda x, y: (x + y) * (b - x) / 4 - y,
        lambda x, y: -(x**3) + np.square(y) / (b * b + 1) + x**0,
        lambda x, y: np.sum(x, **options),
        lambda x, y: x.mean(**options),
        lambda x, y: np.var(x, **options),
        lambda x, y: np.where(b > 0, x, 2) + np.where(a > 0, y, x),
        lambda x, y: x @ np.ones((a.shape[-1], 2)) + np.dot(x, x[(0,) * (a.ndim - 1)])[..., None],
        lambda x, y: b.ravel() @ y.ravel(),
        lambda x, y: np.polyval([0.5, -1, 2], x),
    ]
    return draw(st.sampled_from(functions)), [a, b]


CASES = arithmetic() | expressions.rearrangements(st.just("int8"), min_side=1)


def expected_of(function, arrays):
    expected = np.asarray(function(*arrays), float)
    assume(expected.size)
    return expected


@given(CASES)
def test_dry_runs_agree_with_numpy(case):
    function, arrays = case
    expected = expected_of(function, arrays)
    np.testing.assert_allclose(ckks.Params.builder().dry_run(function, *arrays).outputs, expected, atol=1e-9, strict=True)


@settings(max_examples=settings().max_examples // 10)
@given(CASES)
def test_real_encryption_agrees_with_numpy(case):
    function, arrays = case
    expected = expected_of(function, arrays)
    plan = ckks.Params.builder().dry_run(function, *arrays)
    client = ckks.ClientKey.generate(plan.params)
    server = ckks.Evaluator(client.server_key(plan.rotations), "cpu")
    result = server.compute(function(*(server.load(client.encrypt(array)) for array in arrays)))
    np.testing.assert_allclose(client.decrypt(result), expected, atol=1e-3, strict=True)


def test_functions_on_a_range_keep_their_error():
    x, cosine = np.array([[0.5, 1.0], [2.0, 1.5]]), ckks.Approximation(math.cos, (0, 2), 1e-6)
    kernel = np.ones((1, 1, 2, 2))

    def functions(x):
        smooth = [x.inverse((0.5, 2)), x.sqrt((0.5, 2)), x.exp((0, 2), degree=9), x.sigmoid((0, 2)), x.map(cosine)]
        return smooth + [x.gt(1.25, (0, 2), gap=0.2), x.maximum(1.25, (0, 2), 1e-3), x[None].conv2d(kernel)]

    expected = [1 / x, np.sqrt(x), np.exp(x), 1 / (1 + np.exp(-x)), np.cos(x), x > 1.25, np.maximum(x, 1.25), x.sum()]
    for found, wanted in zip(ckks.Params.builder().scale_bits(30).dry_run(functions, x).outputs, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3)
    assert cosine.error <= 1e-6 and cosine.depth == 3
    with pytest.raises(InvalidError, match="outside the range"):
        ckks.Params.builder().dry_run(lambda x: x.log((1, 2)), x)
    with pytest.raises(ZeroDivisionError):
        ckks.Approximation(lambda _: 1 / 0, (0, 1))
    with pytest.raises(UnsupportedError, match=r"`numpy.exp`.*x.exp\(\(low, high\)\)"):
        ckks.Params.builder().dry_run(np.exp, x)


def test_methods_take_numpys_defaults_and_refuse_its_other_arguments():
    def dry_run(function):
        return ckks.Params.builder().dry_run(function, [[1, 2], [3, 4]])

    assert dry_run(lambda x: x.sum(0, None, out=None).mean(dtype=None)).outputs == 5
    for call in [lambda x: x.sum(out=np.zeros(())), lambda x: x.var(where=False), lambda x: x.reshape(4, order="F")]:
        with pytest.raises(UnsupportedError, match="does not take these arguments"):
            dry_run(call)


def test_an_array_refreshes_itself(root):
    client = ckks.ClientKey.open(root / "tests/files/v2/ckks-refresh-client")
    server = ckks.Evaluator(client.server_key(), "cpu")
    x, clear = server.load(client.encrypt([0.5, -0.25])), np.array([0.5, -0.25])
    for _ in range(client.params.depth + 1):
        x, clear = x * x - 0.5, clear * clear - 0.5
    assert x.bootstrap().level == client.params.depth and client.params.bootstrapping
    np.testing.assert_allclose(client.decrypt(server.compute(x.bootstrap())), clear, atol=1e-3)
    bare = server.compute(x.without_witness())
    assert len(bare.to_bytes()) < len(server.compute(x).to_bytes())
    np.testing.assert_allclose(client.decrypt(bare), clear, atol=1e-3)
    assert server.load(client.encrypt_slots([0.5])).without_witness().level == client.params.depth


def test_ckks_slots_and_prepared_operands():
    params = ckks.Params.builder().depth(2).build()
    client, matrix = ckks.ClientKey.generate(params), np.array([[1.0, 2.0], [3.0, -4.0]])
    server = ckks.Evaluator(client.server_key(params.rotations_for_matrix(2, 2)), "cpu")
    z, x = server.load([client.encrypt_slots([1 + 2j, 3]), client.encrypt([1, 3])])
    prepared = server.prepare_matrix(matrix)
    results = {
        "norms": z * z.conjugate(),
        "moved": 1 - z.rotate(1) * server.prepare([2]),
        "row": matrix @ z,
        "left": prepared @ x,
    }
    found = client.decrypt(server.compute(results | {"right": x @ prepared, "prepared row": prepared @ z}))
    expected = {"norms": [5, 9], "moved": [-5, 1], "row": [7 + 2j, -9 + 6j], "left": [7, -9], "right": [10, -10]}
    for name, wanted in (expected | {"prepared row": expected["row"]}).items():
        np.testing.assert_allclose(found[name][:2], wanted, atol=1e-4)
    assert repr(x * x) == "ckks.Array(shape=(2,), dtype=float64, level=1)"
    assert 1e-4 < abs(client.decrypt(server.compute(x), flooding=0.1) - [1, 3]).max() < 1
    assert params.server_key_size([1]).file_bytes > params.server_key_size().file_bytes
    with pytest.raises(Error, match="depth"):
        x**8


def test_bfv_is_exact_or_says_why_not():
    params = bfv.Params.builder().depth(2).build()
    client = bfv.ClientKey.generate(params)
    server = bfv.Evaluator(client.server_key(params.rotations_for_sums()), "cpu")
    x = server.load(client.public_key().encrypt([3, -4, 5]))
    results = server.compute(
        [np.array([1, 2, 3]) - x**2, x.dot(x).compress(), x.polynomial([1, 0, 2]), x.swap_rows().swap_rows()]
    )
    assert [row[:3].tolist() for row in client.decrypt(results)] == [[-8, -14, -22], [50] * 3, [19, 33, 51], [3, -4, 5]]
    assert client.decrypt(results[3], signed=False)[1] == params.plain_modulus - 4
    assert 0 < x.check_noise() and 0 < client.noise_budget(results[0])
    for refused in ((x**256).check_noise, lambda: client.decrypt(server.compute(x**256))):
        with pytest.raises(ExhaustedError):
            refused()
    with pytest.raises(InvalidError, match="not a whole number"):
        x * 0.5
