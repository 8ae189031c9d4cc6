"""Runs Microsoft SEAL for the peers crate: one JSON request a line in, one JSON answer a line out."""

import json
import struct
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tenseal import sealapi as seal

HEADER = struct.Struct("<HBBBBHQ")
SCALE = 2.0**40


class Scheme:
    """Keys for BFV, or with a plaintext modulus of 0 for CKKS at a scale of 2^40."""

    def __init__(self, size: int, primes: list[int], special_bits: int, t: int) -> None:
        params = seal.EncryptionParameters(
            seal.SCHEME_TYPE.BFV if t else seal.SCHEME_TYPE.CKKS
        )
        params.set_poly_modulus_degree(size)
        spare = seal.CoeffModulus.Create(size, [special_bits] * (len(primes) + 1))
        special = next(m for m in spare if m.value() not in primes)
        params.set_coeff_modulus([*map(seal.Modulus, primes), special])
        if t:
            params.set_plain_modulus(t)
        self.t = t
        self.context = seal.SEALContext(params, True, seal.SEC_LEVEL_TYPE.TC128)
        keys = seal.KeyGenerator(self.context)
        self.relin, self.galois = seal.RelinKeys(), seal.GaloisKeys()
        keys.create_relin_keys(self.relin)
        keys.create_galois_keys([3], self.galois)
        self.encoder = (seal.BatchEncoder if t else seal.CKKSEncoder)(self.context)
        self.encryptor = seal.Encryptor(self.context, keys.secret_key())
        self.decryptor = seal.Decryptor(self.context, keys.secret_key())
        self.evaluator = seal.Evaluator(self.context)

    def encode(self, values: list[float]) -> Any:
        plain = seal.Plaintext()
        self.encoder.encode(values, *(() if self.t else (SCALE,)), plain)
        return plain

    def encrypt(self, values: list[float]) -> Any:
        ciphertext = seal.Ciphertext()
        self.encryptor.encrypt_symmetric(self.encode(values), ciphertext)
        return ciphertext

    def decrypt(self, ciphertext: Any) -> Any:
        plain = seal.Plaintext()
        self.decryptor.decrypt(ciphertext, plain)
        encoder = self.encoder
        return (encoder.decode_uint64 if self.t else encoder.decode_double)(plain)

    def apply(self, operation: str, x: Any, y: Any, clear: list[float]) -> None:
        """Replaces x with the result."""
        evaluator = self.evaluator
        if operation == "mul":
            evaluator.multiply_inplace(x, y)
            evaluator.relinearize_inplace(x, self.relin)
        elif operation == "rotate" and self.t:
            evaluator.rotate_rows_inplace(x, 1, self.galois)
        elif operation == "rotate":
            evaluator.rotate_vector_inplace(x, 1, self.galois)
        elif operation == "negate":
            evaluator.negate_inplace(x)
        elif operation != "fresh":
            other = self.encode(clear) if operation.endswith("_plain") else y
            getattr(evaluator, f"{operation}_inplace")(x, other)
        if operation.startswith("mul") and not self.t:
            evaluator.rescale_to_next_inplace(x)

    def on_values(self, operation: str, a: list[float], b: list[float]) -> Any:
        x, y = self.encrypt(a), self.encrypt(b)
        start = time.perf_counter()
        self.apply(operation, x, y, b)
        return {"seconds": time.perf_counter() - start, "values": self.decrypt(x)}

    def load(self, residues: list[int]) -> Any:
        """Transforms as a ciphertext, through SEAL's uncompressed file format."""
        like, ciphertext = self.encrypt([0]), seal.Ciphertext()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "ciphertext")
            like.save(str(path))
            start = HEADER.unpack_from(path.read_bytes())[:4]

            def framed(body: bytes) -> bytes:
                return HEADER.pack(*start, 0, 0, HEADER.size + len(body)) + body

            shape = (2, like.poly_modulus_degree(), like.coeff_modulus_size())
            fields = struct.pack("<4Q?3QdQ", *like.parms_id(), 1, *shape, like.scale, 1)
            words = struct.pack(f"<{len(residues) + 1}Q", len(residues), *residues)
            path.write_bytes(framed(fields + framed(words)))
            ciphertext.load(self.context, str(path))
        if self.t:
            self.evaluator.transform_from_ntt_inplace(ciphertext)
        return ciphertext

    def on_residues(
        self, operation: str, a: list[int], b: list[int], clear: list[float]
    ) -> list[int]:
        x = self.load(a)
        self.apply(operation, x, self.load(b), clear)
        if self.t:
            self.evaluator.transform_to_ntt_inplace(x)
        return [x[i] for i in range(len(a))]


def main() -> None:
    scheme = Scheme(**json.loads(sys.stdin.readline()))
    for line in sys.stdin:
        request = json.loads(line)
        answer = scheme.on_residues if "clear" in request else scheme.on_values
        print(json.dumps(answer(**request)), flush=True)


if __name__ == "__main__":
    main()
