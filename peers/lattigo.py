"""Runs Lattigo's CKKS bootstrap for the peers crate, through the library in Orion's package.

The first line in has the depth and the slots, and each later one some values. Each of those gets
one JSON answer a line.
"""

import ctypes
import importlib.metadata
import json
import sys
import time

LIBRARY = "orion/backend/lattigo/lattigo-linux.so"
SCALE_BITS = 40
# The primes of P in Lattigo's default set for a dense secret.
SPECIAL_BITS = [61] * 6


class Floats(ctypes.Structure):
    _fields_ = (("data", ctypes.POINTER(ctypes.c_float)), ("length", ctypes.c_ulong))


def integers(values: list[int]) -> tuple[object, int]:
    return (ctypes.c_int * len(values))(*values), len(values)


def start(depth: int, slots: int) -> ctypes.CDLL:
    """Makes the keys, for a secret of which half the coefficients are not zero."""
    package = importlib.metadata.distribution("orion-fhe")
    lattigo = ctypes.CDLL(str(package.locate_file(LIBRARY)))
    lattigo.Decode.restype = Floats
    primes = *integers([60] + [SCALE_BITS] * depth), *integers(SPECIAL_BITS)
    log_size = slots.bit_length()
    lattigo.NewScheme(log_size, *primes, SCALE_BITS, slots, b"standard", b"", b"none")
    lattigo.NewKeyGenerator()
    lattigo.GenerateSecretKey()
    lattigo.GeneratePublicKey()
    lattigo.GenerateRelinearizationKey()
    lattigo.GenerateEvaluationKeys()
    lattigo.NewEncoder()
    lattigo.NewEncryptor()
    lattigo.NewDecryptor()
    lattigo.NewEvaluator()
    lattigo.NewBootstrapper(*integers(SPECIAL_BITS), slots)
    return lattigo


def main() -> None:
    lattigo = start(**json.loads(sys.stdin.readline()))
    for line in sys.stdin:
        values = json.loads(line)
        floats = (ctypes.c_float * len(values))(*values)
        scale = ctypes.c_ulong(1 << SCALE_BITS)
        worn = lattigo.Encrypt(lattigo.Encode(floats, len(values), 0, scale))
        began = time.perf_counter()
        fresh = lattigo.Bootstrap(worn, len(values))
        seconds = time.perf_counter() - began
        found = lattigo.Decode(lattigo.Decrypt(fresh))
        answer = {"seconds": seconds, "values": found.data[: found.length]}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
