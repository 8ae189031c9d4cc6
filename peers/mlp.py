"""Runs a network in TenSEAL for the peers crate.

The first line in is the layers, and each later one an input. Each gets one JSON answer a line.
"""

import json
import sys
import time

import tenseal


def main() -> None:
    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS, 16384, coeff_mod_bit_sizes=[60, *[40] * 5, 60]
    )
    context.global_scale = 2.0**40
    context.generate_galois_keys()
    # TenSEAL repeats a vector through the slots, but adds a clear one to the first copy alone,
    # which spoils the next product. So the biases are encrypted, outside the time.
    layers = [
        (
            tenseal.plain_tensor([list(column) for column in zip(*rows)]),
            tenseal.ckks_vector(context, bias),
        )
        for rows, bias in json.loads(sys.stdin.readline())
    ]
    for line in sys.stdin:
        x = tenseal.ckks_vector(context, json.loads(line))
        start = time.perf_counter()
        for index, (weights, bias) in enumerate(layers):
            x = (x.square() if index else x).matmul(weights) + bias
        seconds = time.perf_counter() - start
        print(json.dumps({"seconds": seconds, "values": x.decrypt()}), flush=True)


if __name__ == "__main__":
    main()
