"""Files, pickles and `repr`, and the command that the package brings."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lockstep_fhe
from lockstep_fhe import FileError, FormatError, Stored, UnsupportedError, ckks, tfhe


def test_every_file_that_rust_wrote_opens_and_pickles_with_the_same_bytes(root):
    kinds = set()
    for path in sorted(root.glob("tests/files/v*/*")):
        if path.name == "tfhe-squashed":
            with pytest.raises(FormatError, match="Python has no class"):
                Stored.open(path)
            continue
        item = pickle.loads(pickle.dumps(Stored.open(path)))
        assert item.to_bytes() == path.read_bytes(), path.name
        assert len(repr(item)) < 120 and repr(item).startswith(item._KIND), path.name
        kinds.add(type(item))
    assert len(kinds) == 24


def test_a_repr_depends_on_no_secret(client, server):
    assert repr(tfhe.ClientKey.insecure_from_seed(client.params, 1)) == repr(client)
    assert repr(client.encrypt([[77]], np.uint8)) == "tfhe.EncryptedArray(shape=(1, 1), dtype=uint8, is_packed=False)"
    assert repr(server.load(client.encrypt(77))) == "tfhe.Array(shape=(), dtype=int64)"


def test_bad_files_are_refused_by_name(client, server, tmp_path):
    data, path = client.encrypt([1]).to_bytes(), tmp_path / "ключ"
    client.save(path)
    assert lockstep_fhe.inspect(path).kind == "TFHE client key" and path.stat().st_mode & 0o077 == 0
    assert tfhe.EncryptedArray.from_bytes(memoryview(data)).shape == (1,)
    for mistake, kind, cause in [
        (lambda: tfhe.EncryptedArray.from_bytes(data[:-1]), FormatError, "cut short"),
        (lambda: ckks.EncryptedArray.from_bytes(data), FormatError, "a TFHE array, not a CKKS array"),
        (lambda: Stored.from_bytes(client.server_key().to_bytes(), memory_limit=1000), FormatError, "limit"),
        (lambda: tfhe.ClientKey.open(tmp_path / "none"), FileNotFoundError, "none"),
        (lambda: client.encrypt(1).save(path), FileError, "ключ.*pass `replace=True`"),
        (lambda: server.load(client.encrypt(1)).save, AttributeError, "`compute` first"),
    ]:
        with pytest.raises(kind, match=cause):
            mistake()
    client.encrypt(1).save(path, replace=True)
    assert client.decrypt(Stored.open(path)) == 1


def test_what_is_on_a_device_is_copied_but_not_pickled(client, server):
    array = server.load(client.encrypt(1))
    assert copy.deepcopy([array])[0] is array
    for value in (array, server):
        with pytest.raises(UnsupportedError, match="`compute`"):
            pickle.dumps(value)


def test_numpy_is_the_only_package_that_an_import_needs():
    script = "import sys, numpy; before = set(sys.modules); import lockstep_fhe; print(*set(sys.modules) - before)"
    names = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"numpy"} == {"lockstep_fhe"}


def test_the_command_runs_what_python_saved(client, tmp_path):
    def lockstep(arguments):
        command = [Path(sys.executable).with_name("lockstep"), *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    values = np.array([[1, 2], [3, 4]], np.uint8)
    saved = {"client": client, "server": client.server_key(), "a": client.encrypt(values), "sum": tfhe.compile(np.sum, values)}
    for name, item in saved.items():
        item.save(tmp_path / name)
    assert lockstep("run sum a --key server --out total --device cpu").returncode == 0
    assert client.decrypt(tfhe.Ciphertext.open(tmp_path / "total")) == 10
    assert lockstep("decrypt a total --key client").stdout == "1 2 3 4 10\n"
    refused = lockstep("decrypt a --key server")
    assert refused.returncode == 1 and "not a TFHE client key" in refused.stderr
    assert lockstep("--version").stdout == f"lockstep {lockstep_fhe.__version__}\n"
