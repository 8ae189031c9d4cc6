"""Programs, lists, text and the rest of a service."""

import numpy as np
import pytest

from lockstep_fhe import Device, Error, InvalidError, UnsupportedError, tfhe


def test_a_program_takes_ciphertexts_clear_values_and_loaded_arrays(client, server):
    program = tfhe.compile(lambda a, b: (a @ b, a.max()), np.zeros((2, 2), np.uint8), np.zeros(2, np.uint8), clear=[1])
    a = client.encrypt([[1, 2], [3, 4]], np.uint8)
    product, largest = results = server.run(program, a, [10, 1])
    assert (client.decrypt(product).tolist(), client.decrypt(largest)) == ([12, 34], 4)
    assert program.simulate([[1, 2], [3, 4]], [10, 1])[0].tolist() == [12, 34]

    recorded = [server.run(program, server.load(a), [10, 1]) for _ in range(2)]
    assert server.evaluate(recorded).bootstraps <= 2 * program.cost.bootstraps
    assert [own.digest() for own in server.compute(recorded[1])] == [own.digest() for own in results]
    fresh = server.run(program, a, [10, 1], rerandomise=(client.public_key(), "nonce"))
    assert fresh[1].digest() != largest.digest() and client.decrypt(fresh[1]) == 4

    for inputs, cause in [
        ((a, [10, 256]), "256 does not fit uint8"),
        ((client.encrypt([1, 2, 3, 4], np.uint8), [1, 1]), r"the shape \[4\], where the program takes \[2, 2\]"),
        ((client.encrypt([[1, 2], [3, 4]]), [1, 1]), "is i64, but must be u8"),
        ((a, client.encrypt([1, 1], np.uint8)), "must be clear"),
        ((a,), "takes 6 inputs, not 4"),
    ]:
        with pytest.raises(InvalidError, match=cause):
            server.run(program, *inputs)


def test_the_cpu_and_opencl_give_the_same_bytes(client, server):
    other = tfhe.Evaluator(client.server_key(), Device("opencl"))
    encrypted = client.encrypt([3, 200], np.uint8)
    first, second = (own.compute(own.load(encrypted) // 7) for own in (server, other))
    assert first.digest() == second.digest() and "opencl" in other.device.name
    with pytest.raises(InvalidError, match="two evaluators"):
        server.load(encrypted) + other.load(encrypted)


@pytest.mark.parametrize(
    ("dtype", "value"), [("uint128", 2**80), ("uint128", 2**128 - 1), ("int128", -(2**127)), ("int66", 2**64)]
)
def test_a_wide_value_is_compared_exactly_with_pythons_integers(dtype, value):
    simulator = tfhe.Simulator()
    wide = simulator.load(value, dtype)
    for number in [value - 1, value, value + 1, 2**100, -(2**100), 2**1000, -(2**1000)]:
        assert simulator.compute((wide < number, wide == number, np.less(number, wide))) == (
            value < number,
            value == number,
            number < value,
        )


def test_lists_and_packed_arrays_load_again(client, server):
    flag, first, second = server.load(client.encrypt_list([True, np.array([5, 6], np.uint8)]))
    packed = server.pack_list([np.stack([first, second]) + 1, ~flag])
    assert packed.is_packed and packed.dtypes == [np.uint8, np.uint8, bool] and client.decrypt(packed) == [6, 7, False]
    array = server.pack({"both": np.stack(server.load_some(packed, [1, 0]))})["both"]
    assert len(array.to_bytes()) < 1900 and client.decrypt(server.compute(server.load(array) * 2)).tolist() == [14, 12]
    assert client.decrypt(server.compute(first, compress=True)) == 5

    without = tfhe.Evaluator(client.server_key(), "cpu")
    with pytest.raises(InvalidError, match="no packing key"):
        without.pack(without.load(client.encrypt(1)))
    without.load_packing_key(client.packing_key())
    assert client.decrypt(without.pack(without.load(client.encrypt(1)))) == 1


def test_text_gives_what_str_does(client, server):
    def methods(text):
        edited = [text.upper(), "<" + text.strip().lower() + ">", text.lstrip(), text.rstrip()]
        return edited + [text.find("da"), text.find("x"), text.startswith(" A"), text.endswith("a"), text == " Ada ", text < "B"]

    text = server.load(client.public_key().encrypt_text(" Ada ", capacity=6))
    assert client.decrypt(server.compute(methods(text))) == methods(" Ada ")
    assert client.decrypt(server.compute((text.len(), text.contains("d")))) == (5, True)
    program = tfhe.compile(lambda name: name.upper(), "123456")
    assert client.decrypt(server.compute(tfhe.Text.from_bytes(server.run(program, text)))) == " ADA "
    with pytest.raises(UnsupportedError, match="text.contains"):
        assert "a" in text
    with pytest.raises(InvalidError, match="not ASCII"):
        client.encrypt("café")


@pytest.mark.parametrize("method", ["strip", "lstrip", "rstrip"])
def test_white_space_is_pythons(method):
    program = tfhe.compile(lambda text: getattr(text, method)(), "123")
    for code in range(1, 128):
        text = f"{code:c}a{code:c}"
        assert program.simulate(text).tobytes().rstrip(b"\0").decode() == getattr(text, method)()


def test_random_values_follow_their_seed(client, server):
    first, again, other = (
        client.decrypt(server.compute(server.random(seed, np.uint8, (2, 8), below=4))) for seed in ["a", b"a", "b"]
    )
    assert first.shape == (2, 8) and first.max() < 4 and (first == again).all() and (first != other).any()


def test_data_in_counter_mode_is_transciphered(client, server):
    """The first block of the example in NIST SP 800-38A, F.5.1."""
    key = server.load(client.encrypt(list(bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")), np.uint8))
    values = tfhe.Transcipher(server, key).decrypt(bytes(range(0xF0, 0x100)), bytes.fromhex("6191"), np.uint16, offset=2)
    assert client.decrypt(server.compute(values)).tobytes() == bytes.fromhex("bee2")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda client, server: tfhe.Evaluator(client), "must be a tfhe.ServerKey, not .*ClientKey"),
        (lambda client, server: tfhe.Evaluator(client.server_key(), "gpu7"), "gpu7"),
        (lambda client, server: tfhe.Evaluator(client.server_key(), plan="quick"), "use one of lean, shallow"),
        (lambda client, server: server.random("a", np.uint8, 2, below=[100, 3]), "one bound for all"),
        (lambda client, server: server.random("a", np.uint8, 2, below=[]), "one bound for all"),
        (lambda client, server: tfhe.ClientKey(), "ClientKey.generate"),
        (lambda client, server: np.tile(server.load(client.encrypt([1, 2])), 2**50), "too large"),
        (lambda client, server: np.repeat(server.load(client.encrypt([1, 2])), [1, 2**50]), "too large"),
        (lambda client, server: client.decrypt(server.load(client.encrypt(1))), "`compute`"),
        (lambda client, server: server.compute(client.encrypt(1)), "`load`"),
        (lambda client, server: server.load(client.encrypt(1)) + client.encrypt(1), "must be loaded"),
        (lambda client, server: client.encrypt(1) + 1, "must be loaded"),
        (lambda client, server: np.sum(client.encrypt([1])), "must be loaded"),
        (lambda client, server: 1 if client.encrypt(0) else 0, "numpy.where"),
        (lambda client, server: tfhe.ClientKey.insecure_from_seed(client.params, 9).decrypt(client.encrypt(1)), "other keys"),
    ],
)
def test_a_mistake_says_what_would_work(client, server, mistake, cause):
    with pytest.raises(Error, match=cause):
        mistake(client, server)
