"""Whole models, from scikit-learn and from array code, in Python and at the command line."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import check, encrypted, listed, model, node, normal, runtime
from skl2onnx import to_onnx
from sklearn import preprocessing
from sklearn.base import is_classifier
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from lockstep_fhe import Error, InvalidError, UnsupportedError, ckks

WINES, KINDS = load_wine(return_X_y=True)
NAMES = np.array(["rosé", "red", "white"])[KINDS]


def scaled(*steps):
    return make_pipeline(preprocessing.StandardScaler(), *steps)


def network(kind, *sizes, **options):
    return scaled(kind(hidden_layer_sizes=sizes, solver="lbfgs", alpha=1.0, random_state=0, **options))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "targets", "dtype"),
    [
        (preprocessing.MinMaxScaler(), None, np.float32),
        (preprocessing.RobustScaler(), None, np.float32),
        (preprocessing.MaxAbsScaler(), None, np.float64),
        (PCA(3, whiten=True), None, np.float32),
        (LinearRegression(), KINDS, np.float32),
        (scaled(Ridge()), WINES[:, :2], np.float64),
        (scaled(PCA(4), LogisticRegression()), NAMES, np.float32),
        (scaled(LogisticRegression()), KINDS, np.float64),
        (LogisticRegression(), KINDS == 1, np.float32),
        (scaled(LogisticRegression()), KINDS == 1, np.float64),
        (scaled(RidgeClassifier()), KINDS * 10, np.float32),
        (scaled(SGDClassifier(random_state=0)), KINDS % 2, np.float32),
        (scaled(SGDClassifier("log_loss", alpha=0.1, random_state=0)), KINDS, np.float32),
        (scaled(OneVsRestClassifier(LogisticRegression())), KINDS, np.float64),
        (make_pipeline(SimpleImputer(), Ridge()), KINDS, np.float32),
        (network(MLPClassifier, 4, activation="identity"), np.c_[KINDS == 1, KINDS > 0], np.float32),
        (network(MLPClassifier, 8), NAMES, np.float32),
        (network(MLPClassifier, 8, 4, activation="tanh"), KINDS % 2, np.float32),
        (network(MLPRegressor, 8, activation="logistic"), KINDS, np.float64),
    ],
    ids=range(19),
)
def test_scikit_learns_models(estimator, targets, dtype):
    samples = WINES.astype(dtype)
    # ONNX Runtime has no ZipMap for doubles, or for several labels.
    options = {"zipmap": False} if is_classifier(estimator) and (dtype == np.float64 or targets.ndim > 1) else None
    program = check(to_onnx(estimator.fit(samples, targets), samples[:1], options=options), samples, encrypt=True)
    assert program.bootstraps == 0 and (program.client_spec().params.depth == 1 or "MLP" in str(estimator))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_several_targets_come_by_sample_and_a_norm_may_come_first():
    samples, estimator = (
        WINES.astype(np.float32),
        scaled(preprocessing.Normalizer(), MLPRegressor(hidden_layer_sizes=4, max_iter=9)),
    )
    program = ckks.compile(to_onnx(estimator.fit(samples, WINES[:, :2]), samples[:1]), samples)
    np.testing.assert_allclose(program.simulate(samples), estimator.predict(samples), atol=0.02)


def test_columns_and_results_of_very_different_sizes_each_keep_their_precision():
    random = np.random.default_rng(0)
    samples = np.c_[random.uniform(0, 1e6, (300, 2)), random.random(300) < 0.2]
    program = ckks.compile(lambda x: x * [100, 1e-8, 3], samples)
    errors = encrypted(program, samples) - program.evaluate(samples)
    assert (errors.std(0) < 1e-4 * program.evaluate(samples).std(0)).all()

    program = ckks.compile(lambda x: (x[:, 0], np.tanh(x[:, 1] / 1e5 - 5)), samples)
    np.testing.assert_allclose(program.simulate(samples)[1], program.evaluate(samples)[1], atol=0.03)


@pytest.mark.filterwarnings("error")
def test_a_range_stops_short_of_a_pole_and_nears_it_with_the_margin():
    samples = np.random.default_rng(0).uniform(1, 5, (500, 1))
    np.testing.assert_allclose(ckks.compile(np.reciprocal, samples).simulate([[0.5], [2]]), [[2], [0.5]], atol=0.02)
    np.testing.assert_allclose(ckks.compile(np.log, samples, margin=5).simulate([[0.1]]), [[np.log(0.1)]], atol=0.3)


def test_an_infinite_bound_bounds_nothing():
    def clipped(x):
        return np.clip(x, 0, np.inf) + x.clip(max=[np.inf, 1])

    samples = normal(50, 2)
    np.testing.assert_allclose(ckks.compile(clipped, samples).evaluate(samples), clipped(samples), atol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_dry_run_refuses_a_sample_that_is_not_finite(bad):
    with pytest.raises(InvalidError, match="is not a finite number"):
        ckks.Params.builder().dry_run(lambda *arrays: arrays[0] + 1, [bad], [1.0])


def test_a_polynomial_compiles_only_if_its_program_can_be_opened_again():
    samples, longest = normal(50, 2), [0, 1, 1] + [0] * 4093
    program = ckks.Program.from_bytes(ckks.compile(lambda x: x.polynomial(longest), samples).to_bytes())
    np.testing.assert_allclose(program.evaluate(samples), samples + samples**2, atol=1e-5)
    with pytest.raises(InvalidError, match="it has 4097 coefficients"):
        ckks.compile(lambda x: x.polynomial([*longest, 0]), samples)


def test_a_model_compiles_only_if_its_file_can_hold_its_outputs():
    with pytest.raises(InvalidError, match="1025 outputs, past the limit of 1024"):
        ckks.compile(lambda x: [x + 1] * 1025, normal(50, 2))


def test_a_tree_is_refused_by_name():
    samples = WINES.astype(np.float32)
    with pytest.raises(InvalidError, match=r"\(TreeEnsembleClassifier\)"):
        ckks.compile(to_onnx(DecisionTreeClassifier().fit(samples, KINDS), samples[:1]), samples)


def test_numpys_functions_need_no_ranges_and_everything_pickles():
    def layers(x):
        hidden = np.tanh(x @ normal(4, 6) / 4 + 0.5)
        return np.maximum(hidden, 0).sum(axis=1), np.exp(x[:, ::2]) / np.sqrt(x[:, 1:2] ** 2 + 4)

    samples = normal(300, 4)
    program = pickle.loads(pickle.dumps(ckks.compile(layers, samples)))
    client = pickle.loads(pickle.dumps(program.client_spec())).generate_key()
    results = ckks.Evaluator(client.server_key()).run(program, pickle.loads(pickle.dumps(client.encrypt(samples))))
    found = pickle.loads(pickle.dumps(client)).decrypt(results)
    for wanted, clear, own in zip(layers(samples), program.evaluate(samples), found, strict=True):
        np.testing.assert_allclose(clear, wanted, atol=1e-5)
        np.testing.assert_allclose(own, wanted, atol=0.05)
    assert len(results) == 300 and "Device memory" in str(program)


def test_a_value_that_leaves_its_range_is_named_and_then_refused():
    """The columns are equal on the calibration, so that their difference is small there."""
    calibration = normal(200, 1) + normal(200, 2) / 10
    program = ckks.compile(lambda x: np.tanh(5 * (x[:, 0] - x[:, 1])), calibration)
    with pytest.warns(ckks.RangeWarning, match="in sample 1, .* is 2.0000e1, outside its range"):
        program.simulate([[1, 1], [2, -2]])
    with pytest.raises(Error, match="left the range"):
        encrypted(program, [[1, 1], [2, -2]])
    client = program.client_spec().generate_key()
    for samples, cause in [([[0, 0], [0, 255]], "sample 1, element 1 is 255, far outside"), ([1, 1], r"\[2\], .*\[samples, 2\]")]:
        with pytest.raises(InvalidError, match=cause):
            client.encrypt(samples)


@pytest.mark.filterwarnings("error")
def test_a_function_of_a_value_that_never_changes_has_room_for_noise():
    samples = normal(50, 2)
    program = ckks.compile(lambda x: np.log(x * 0.1 + 2 - x / 10) + x, samples)
    np.testing.assert_allclose(program.simulate(samples), samples + np.log(2), atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_rare_feature_may_be_larger_than_the_calibration_showed():
    samples = np.c_[normal(200, 2) * 3, np.arange(200) == 7]
    program = ckks.compile(lambda x: np.maximum(x @ [1, 1, 30], 0), samples)
    np.testing.assert_allclose(program.simulate([[0, 0, 8]]), [240], rtol=0.01)


@pytest.mark.parametrize(
    "mixing",
    [
        lambda x: x - x[0],
        lambda x: x[::-1],
        lambda x: x[:2],
        lambda x: x.T,
        lambda x: x - x.T.mean(1),
        lambda x: x @ x.T,
        lambda x: x / len(x),
        lambda x: x - x.ravel().mean(),
        lambda x: (x, x[:, 2] - x[0, 2]),
        lambda x: x * [1e12, 0, 0] + x[::-1] * [0, 1, 0],
        lambda x: np.sqrt(-((x - x[0]) ** 2)) + x,
        list,
    ],
)
def test_a_function_that_mixes_its_samples_is_refused(mixing):
    """The last feature is rare."""
    with pytest.raises(InvalidError, match="depends on the (rest|size) of the batch"):
        ckks.compile(mixing, np.c_[normal(200, 2), np.arange(200) == 7])


def test_a_function_must_take_any_batch_and_may_move_it():
    def moving(x):
        return (normal(3, 2) @ x.T).T.reshape(len(x), 1, 3) + np.stack([row[:1] for row in x])[:, None]

    samples = normal(9, 2)
    np.testing.assert_allclose(ckks.compile(moving, samples).evaluate(samples), moving(samples), atol=1e-5)
    with pytest.raises(InvalidError, match="must take a batch of any size .* cannot reshape"):
        ckks.compile(lambda x: (x - x[0]).reshape(1, 2), samples)


def test_mistakes_in_a_function_come_back_as_they_are():
    with pytest.raises(ZeroDivisionError):
        ckks.compile(lambda x: 1 // 0, normal(9, 2))
    with pytest.raises(UnsupportedError, match="returns encrypted arrays"):
        ckks.compile(lambda x: 1, normal(9, 2))
    with pytest.raises(InvalidError, match="the batch"):
        ckks.compile(lambda x: x.sum(), normal(9, 2))


@pytest.fixture
def lockstep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments, status=0):
        command = [Path(sys.executable).with_name("lockstep"), *arguments.split()]
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stderr
        return ran.stderr if status else ran.stdout

    return run


def test_the_commands_take_a_model_from_its_file_to_its_labels(lockstep):
    iris = load_iris()
    samples = iris.data.astype(np.float32)
    proto = to_onnx(scaled(LogisticRegression()).fit(samples, iris.target_names[iris.target]), samples[:1])
    Path("iris.onnx").write_bytes(proto.SerializeToString())
    np.save("x.npy", samples)

    assert "linear" in lockstep("compile iris.onnx --calibration x.npy --out program --spec spec")
    assert Path("program").read_bytes() == ckks.compile(proto, samples).to_bytes()
    lockstep("keygen --spec spec --client client --server server")
    assert "keygen --spec" in lockstep("encrypt x.npy --key server --out samples", status=1)
    lockstep("encrypt x.npy --key client --out samples")
    lockstep("run program samples --key server --out results")
    lockstep("decrypt results --key client --out labels.npy --out shares.npy")
    labels, shares = runtime(proto, samples)
    assert np.load("labels.npy").tolist() == labels.tolist() and np.allclose(np.load("shares.npy"), shares, atol=1e-4)
    assert lockstep("decrypt results --key client").startswith('"setosa" 0.98')
    assert "run the program on it" in lockstep("decrypt samples --key client", status=1)
    assert "batch" in lockstep("inspect program spec client samples results")

    for flag in ("", "--simulate"):
        report = json.loads(lockstep(f"infer iris.onnx x.npy --calibration x.npy --limit 70 --json {flag}"))
        assert (report["case"], report["samples"], report["agreement"], report["bootstraps"]) == ("model/iris", 70, 1, 0)
        assert report["max_error"] < 1e-4 and report["ms"] > 0 and report["device"]


def test_an_array_file_may_have_any_real_dtype_and_layout(lockstep):
    bits = np.random.default_rng(0).integers(0, 2, (9, 2, 3))
    program = ckks.compile(model((2, 3), node("Flatten")), bits)
    client = program.client_spec().generate_key()
    server = ckks.Evaluator(client.server_key(), "cpu")
    client.save("client")
    for dtype, order in zip(["?", "i1", ">u2", ">i4", "<u8", ">f2", "<f4", ">f8"], "CFCFCFCF", strict=True):
        np.save("x.npy", bits.astype(dtype, order=order))
        lockstep("encrypt x.npy --key client --out samples")
        [found] = listed(client.decrypt(server.run(program, ckks.EncryptedBatch.open("samples"))))
        np.testing.assert_allclose(found, bits.reshape(9, 6), atol=1e-4)

    whole = Path("x.npy").read_bytes()
    for array, cause in [
        (bits * 1j, "its dtype"),
        (bits.astype(object), "x.npy"),
        (bits[0], "[2, 3], but the model takes [samples, 2, 3]"),
    ]:
        np.save("x.npy", array)
        assert cause in lockstep("encrypt x.npy --key client --out samples", status=1)
    huge = whole.replace(b"(9, 2, 3), }" + b" " * 34, b"(9223372036854775807, 9223372036854775807), }" + b" ")
    nested = whole[:10] + b"[" * 59 + b"]" * 59
    for lie in (whole[:-1], huge, nested):
        Path("x.npy").write_bytes(lie)
        assert "could not read it as a .npy file" in lockstep("encrypt x.npy --key client --out samples", status=1)
