"""TFHE's arrays give NumPy's results: its values, its shapes, its dtypes and its errors."""

import operator

import expressions
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockstep_fhe import Error, tfhe

FAMILIES = pytest.mark.parametrize("family", expressions.FAMILIES, ids=lambda family: family.__name__)


def assert_as_numpy(function, arrays, run):
    """`run` calls the function on encrypted arrays. Where NumPy gives floats or an error, it must give an error of that kind."""
    try:
        with np.errstate(all="ignore"):
            expected = function(*arrays)
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        with pytest.raises(Error) as raised:
            run(function, arrays)
        assert isinstance(raised.value, TypeError) == isinstance(error, TypeError)
        return
    expected = [np.asarray(part) for part in (expected if isinstance(expected, tuple) else [expected])]
    if expected[0].dtype.kind not in "biu":
        with pytest.raises(TypeError, match="float"):
            run(function, arrays)
        return
    found = run(function, arrays)
    for own, wanted in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        np.testing.assert_array_equal(own, wanted, strict=True)


@FAMILIES
@given(data=st.data(), plan=st.sampled_from(["lean", "shallow"]))
def test_the_simulator_agrees_with_numpy(family, data, plan):
    simulator = tfhe.Simulator(plan)
    assert_as_numpy(*data.draw(family()), lambda function, arrays: simulator.compute(function(*map(simulator.load, arrays))))


@FAMILIES
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_stored_programs_agree_with_numpy(family, data):
    def run(function, arrays):
        return tfhe.Program.from_bytes(tfhe.compile(function, *arrays).to_bytes()).simulate(*arrays)

    assert_as_numpy(*data.draw(family()), run)


@FAMILIES
@settings(max_examples=settings().max_examples // 15)
@given(data=st.data())
def test_real_encryption_agrees_with_numpy(client, server, family, data):
    def run(function, arrays):
        return client.decrypt(server.compute(function(*(server.load(client.encrypt(array)) for array in arrays))))

    assert_as_numpy(*data.draw(family()), run)


@pytest.mark.parametrize("operation", [operator.floordiv, operator.mod, np.fmod, operator.lshift, operator.rshift])
def test_every_edge_of_division_and_of_shifts(operation):
    edges, simulator = np.array([-128, -9, -8, -1, 0, 1, 7, 8, 127], np.int8), tfhe.Simulator()
    for right in (simulator.load, np.asarray):
        assert_as_numpy(
            operation, [edges[:, None], edges], lambda f, x, right=right: simulator.compute(f(simulator.load(x[0]), right(x[1])))
        )


def test_other_functions_agree_with_numpy():
    functions = [
        lambda a: np.tile(np.roll(a, 1, 0), 2).repeat(2, 1),
        lambda a: np.trace(a) + a.diagonal().sum(dtype=np.int8),
        lambda a: np.append(np.zeros_like(a), np.full_like(a, 3)[0]),
        lambda a: np.column_stack([a[0], np.ones(2, np.int16), a]),
        lambda a: np.subtract.outer(a[0], [1, 2, 3]),
        lambda a: a.clip(max=1000).clip(-2) + sum(a),
        lambda a: pd.Series([1, 2], dtype="int8").to_numpy() @ a,
        lambda a: np.dot(a, np.ones((3, 2, 1), bool)),
        lambda a: np.concatenate([a, 5], axis=None),
        lambda a: np.append(a, 5),
        lambda a: np.sum(a, 0, None, None) + np.max(a=a, keepdims=True) + np.tile(A=a, reps=1),
        lambda a: np.reshape(np.sort(a, 0, None, None), -1, "C"),
        lambda a: np.add.reduce(a[0, 0]) + np.cumsum(a[0, 1], axis=0) + np.argmax(a[1, 0], axis=-1),
        lambda a: np.full_like(a, a[0, 1]).conj(),
        lambda a: np.add.accumulate(a, axis=None),
        lambda a: np.logical_and.reduce(a, dtype=np.int8),
        lambda a: np.clip(a, 0, 2, min=1),
    ]
    simulator = tfhe.Simulator()
    for function in functions:
        assert_as_numpy(
            function, [np.array([[5, -3], [100, 7]], np.int8)], lambda f, x: simulator.compute(f(simulator.load(x[0])))
        )


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a: a / 2, "`numpy.divide`.*write `//`"),
        (lambda a: a * 0.5, "`numpy.multiply` would promote.*to float64"),
        (lambda a: a > 0.5, "`numpy.greater` would promote.*to float64"),
        (lambda a: a + np.uint64(1), "int8 and uint64 to float64"),
        (lambda a: a.astype(float), "no float64"),
        (lambda a: a.mean(), "`numpy.mean`"),
        (np.sqrt, "`numpy.sqrt`"),
        (np.unique, "`numpy.unique`"),
        (np.linalg.det, "`numpy.linalg.det`"),
        (lambda a: np.gcd(a, a), "`numpy.gcd`"),
        (lambda a: np.add.reduceat(a, [0]), "`numpy.add.reduceat`"),
        (lambda a: np.sum(a, where=[True, False]), "`numpy.sum`.*'where'"),
        (lambda a: np.add(a, 1, out=np.zeros(2)), "`out`"),
        (lambda a: np.take([1, 2], a), "only its first argument|cannot become"),
        (np.asarray, "cannot become a NumPy array"),
        (lambda a: np.array([a, a], dtype=object), "numpy.stack"),
        (lambda a: 1 if a[0] else 0, "`if`.*numpy.where"),
        (lambda a: max(a[0], a[1]), "numpy.where"),
        (lambda a: a[a > 0], "numpy.where"),
        (lambda a: [1, 2][a[0]], "numpy.where"),
        (lambda a: int(a[0]), "until it is decrypted"),
        (lambda a: operator.setitem(a, 0, 1), "cannot be changed"),
        (lambda a: a.sort(), "numpy.sort"),
        (lambda a: np.ravel(a, "F"), "`numpy.ravel`.*'order'"),
        (lambda a: np.clip(a, max=1, casting="no"), "`numpy.clip`.*'casting'"),
        (lambda a: np.take(a, [0], None, np.zeros(1, np.uint64)), "no `out`"),
        (lambda a: a * np.eye(2, dtype=int).view(np.matrix), "`numpy.matrix`"),
    ],
)
def test_what_numpy_has_and_we_lack_is_a_type_error_that_names_it(function, cause):
    with pytest.raises(TypeError, match=cause) as raised:
        function(tfhe.Simulator().load([1, 2], np.int8))
    assert isinstance(raised.value, Error)


def test_another_librarys_type_gets_its_turn():
    class OptsOut:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "reflected"

    class Overrides:
        def __array_ufunc__(self, *arguments):
            return "ufunc"

        def __array_function__(self, *arguments):
            return "function"

    a = tfhe.Simulator().load([1, 2], np.int8)
    assert [a + OptsOut(), np.add(a, Overrides()), np.stack([a, Overrides()])] == ["reflected", "ufunc", "function"]


def test_an_exponent_that_may_be_negative_is_refused():
    a = tfhe.Simulator().load([1, 2], np.int8)
    for exponent in (a, -1, np.array([2, -2])):
        with pytest.raises(ValueError, match="give it an unsigned type"):
            a**exponent
