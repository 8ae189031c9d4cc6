//! The RNS kernels against big integers.

use lockstep_fhe::Device;
use lockstep_fhe::rns::{Poly, Ring};
use lockstep_fhe::unstable::{BigInt, RnsSample, backend};
use lockstep_reference::Backend;
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::rns::{Dot, MAX_TERMS, Modulus, Transform, is_prime, ring_primes};

use crate::common::{CPU, Numbers, OPENCL, on_every_backend};

on_every_backend!(
    the_public_steps_are_right_and_checked,
    every_kernel_equals_its_oracle,
    bad_rings_and_jobs_are_refused
);

const SIZE: usize = 1024;

fn residue(x: BigInt, q: u64) -> u64 {
    u64::try_from((x % q + q) % q).unwrap()
}

/// The point at which each word of a transform is the polynomial's value.
fn points(q: u64) -> Vec<u64> {
    let pow = |base: u64, exponent: u64| residue(BigInt::from(base).modpow(&exponent.into(), &q.into()), q);
    let some = (2..).map(|base| pow(base, (q - 1) / 2048)).find(|&root| pow(root, 1024) == q - 1).unwrap();
    let smallest = (0..1024).map(|k| pow(some, 2 * k + 1)).min().unwrap();
    (0..1024u64).map(|i| pow(smallest, 2 * (i.reverse_bits() >> 54) + 1)).collect()
}

fn values(coefficients: &[u64], q: u64) -> Vec<u64> {
    let at = |x: u64| {
        coefficients.iter().rfold(0, |high, &c| (high * u128::from(x) + u128::from(c)) % u128::from(q)) as u64
    };
    points(q).into_iter().map(at).collect()
}

fn every_kernel_equals_its_oracle(device: &Device) {
    let sample = RnsSample::new(SIZE, 1);
    let results =
        sample.run(&**backend(device)).unwrap().map(|words| bytemuck::pod_collect_to_vec::<_, u64>(&words));
    let (primes, [f0, f1, f2]) =
        (sample.moduli.iter().map(|m| m.q).collect::<Vec<_>>(), sample.factors.map(BigInt::from));
    let input = |row: usize| &sample.residues[row * SIZE..][..SIZE];
    let centred = |x: BigInt, q: &BigInt| (x + (q >> 1)) % q - (q >> 1);
    let whole: BigInt = primes[..4].iter().product();
    let units: Vec<_> =
        primes[..4].iter().map(|&q| (&whole / q) * (&whole / q).modinv(&q.into()).unwrap()).collect();
    for row in 0..10 {
        let (limb, q, next) = (row % 5, primes[row % 5], primes[(row + 1) % 5]);
        let found = |kernel: usize| &results[kernel][row * SIZE..][..SIZE];
        let each = |f: &dyn Fn(usize) -> BigInt| (0..SIZE).map(|i| residue(f(i), q)).collect::<Vec<_>>();
        let (a, b, points) = (input(limb), input(5 + limb), points(q));
        assert!(
            found(0) == values(input(row), q) && values(found(1), q) == input(row),
            "transforms, row {row}"
        );
        let lifted: Vec<_> =
            input(row).iter().map(|&x| residue(centred(x.into(), &q.into()), next)).collect();
        assert!(found(2) == values(&lifted, next), "lift, row {row}");
        let moved = |i: usize| {
            let point = residue(BigInt::from(points[i]).modpow(&sample.galois.into(), &q.into()), q);
            points.iter().position(|&other| other == point).unwrap()
        };
        assert!(
            found(3) == each(&|i| &f0 * a[moved(i)] + &f1 * b[moved(i)] + &f2 - b[i] * (row / 5) as u64),
            "linear, row {row}"
        );
        assert!(
            found(4) == each(&|i| a[i] * if row < 5 { BigInt::from(b[i]) * 2 + &f2 } else { a[i].into() }),
            "dot, row {row}"
        );
        let joined = |i: usize| {
            units.iter().enumerate().map(|(k, unit)| unit * input(row - limb + k)[i]).sum::<BigInt>()
        };
        assert!(found(5) == each(&|i| centred(joined(i) * &f0, &whole) * &f1), "convert, row {row}");
    }
}

/// Equal residues make the largest sums, which the lazy reductions must survive.
#[test]
fn every_vector_level_gives_the_same_bytes_at_every_size() {
    for size in (10..=17).map(|log| 1 << log) {
        let mut sample = RnsSample::new(size, 2);
        sample.residues.chunks_mut(size).zip(&sample.moduli).for_each(|(limb, m)| limb.fill(m.q - 1));
        let expected = sample.run(&**backend(&CPU)).unwrap();
        for level in Level::available() {
            assert!(sample.run(&Cpu::with(level, 3).unwrap()).unwrap() == expected, "{level}, size {size}");
        }
    }
}

/// Every term is the same product, so that a lazy sum only ever grows.
#[test]
fn sums_of_every_length_equal_their_oracle() {
    let cpus = Level::available().into_iter().map(|level| Cpu::with(level, 1).unwrap()).collect::<Vec<_>>();
    let opencl = &**backend(&OPENCL);
    for q in [14, 32, 50, 51, 61].map(|bits| ring_primes(SIZE, 0..1 << bits).next_back().unwrap()) {
        let edge = |word: u64| [0, 1, q / 2, q - 1].get((word >> 61) as usize).copied().unwrap_or(word % q);
        let words: Vec<_> = Numbers::new(q).words(2 * SIZE).into_iter().map(edge).collect();
        let job =
            |to: u32| Dot { from: [0, 1, 0], steps: [0; 2], terms: to + 1, to, prime: 0, factor: q - 1 };
        let jobs: Vec<_> = (0..MAX_TERMS as u32).map(job).collect();
        let sum = |terms: u32, i: usize| residue((BigInt::from(words[SIZE + i]) * terms - 1) * words[i], q);
        let expected: Vec<_> = jobs.iter().flat_map(|job| (0..SIZE).map(|i| sum(job.terms, i))).collect();
        for (index, backend) in cpus.iter().map(|cpu| cpu as &dyn Backend).chain([opencl]).enumerate() {
            let ring = backend.load_ring(SIZE, &[q]).unwrap();
            let [mut from, mut to] = [2, MAX_TERMS].map(|rows| backend.alloc(rows, 2 * SIZE).unwrap());
            let mut found = vec![0u64; expected.len()];
            backend.write(&mut from, 0, bytemuck::cast_slice(&words)).unwrap();
            backend.dot(&ring, [&from; 3], &jobs, &mut to).unwrap();
            backend.read(&to, 0, bytemuck::cast_slice_mut(&mut found)).unwrap();
            assert!(found == expected, "backend {index}, prime {q}");
        }
    }
}

/// Tensor cores take sources and targets four at a time, and estimate a quotient that grows with the sources.
#[test]
fn conversions_of_every_length_have_the_same_bytes() {
    let primes = |bits: u32| ring_primes(SIZE, 0..1 << bits).rev();
    let primes: Vec<u64> = [14, 32, 33, 50]
        .into_iter()
        .flat_map(|bits| primes(bits).take(1))
        .chain(primes(61).take(59))
        .collect();
    let words = Numbers::new(1).words(primes.len() * SIZE);
    let residues: Vec<u64> = words.iter().enumerate().map(|(i, word)| word % primes[i / SIZE]).collect();
    let [expected, found] = [&*CPU, &*OPENCL].map(|device| {
        let ring = Ring::new(device, SIZE, &primes).unwrap();
        let convert = |sources: usize| {
            let poly = ring.upload(&primes[..sources], &residues[..sources * SIZE]).unwrap();
            poly.convert(&primes[..5 + sources % 9]).unwrap().download().unwrap()
        };
        (1..=primes.len()).map(convert).collect::<Vec<_>>()
    });
    assert!(found == expected && found.len() == 63);
}

#[test]
fn doubles_of_any_size_and_sign_reduce_rightly() {
    for q in [1_099_510_890_497, 1_152_921_504_606_748_673] {
        for (mantissa, exponent) in [0, 1, -1, (1 << 53) - 1, -5]
            .into_iter()
            .flat_map(|m: i64| [0, 10, 11, 63, 83, 122, 128, 900].map(|e| (m, e)))
        {
            assert_eq!(
                Modulus::new(q).reduce_double(mantissa as f64 * 2f64.powi(exponent)),
                residue(BigInt::from(mantissa) << exponent, q)
            );
        }
    }
}

#[test]
fn primes_are_told_from_strong_pseudoprimes() {
    assert!((0..5000).all(|n| is_prime(n) == (n > 1 && (2..n).all(|d| n % d != 0))));
    assert!(is_prime((1 << 61) - 1) && !is_prime(3_215_031_751) && !is_prime(341_550_071_728_321));
    assert!(ring_primes(SIZE, 12_289..59_393).eq([12_289, 18_433, 40_961]));
}

fn bad_rings_and_jobs_are_refused(device: &Device) {
    let backend = backend(device);
    let rings = [
        (512, &[12289][..], "power of two"),
        (1024, &[12291], "not a prime"),
        (4096, &[12289], "1 modulo 8192"),
        (1024, &[12289; 2], "twice"),
    ];
    for (size, primes, cause) in rings {
        assert!(backend.load_ring(size, primes).err().unwrap().to_string().contains(cause), "{cause}");
    }
    let (ring, mut rows) = (backend.load_ring(1024, &[12289]).unwrap(), backend.alloc(2, 2048).unwrap());
    let job = |from, to, prime| Transform { from, from_prime: prime, to, prime };
    for (jobs, cause) in [
        (&[job(2, 2, 0)][..], "do not fit"),
        (&[job(0, 1, 0)], "in place"),
        (&[job(0, 0, 1)], "prime 1"),
        (&[job(1, 1, 0); 2], "after row"),
    ] {
        assert!(
            backend.ntt(&ring, false, None, jobs, &mut rows).unwrap_err().to_string().contains(cause),
            "{cause}"
        );
    }
    assert_eq!(backend.ntt(&ring, false, None, &[], &mut rows), Ok(()));
}

fn the_public_steps_are_right_and_checked(device: &Device) {
    let primes: Vec<_> = RnsSample::new(SIZE, 0).moduli.iter().map(|m| m.q).collect();
    let (ring, two) = (Ring::new(device, SIZE, &primes).unwrap(), &primes[..2]);
    // Each part is given as its terms: a power of X and a coefficient.
    let residues = |primes: &[u64], parts: &[&[(usize, i128)]]| -> Vec<u64> {
        let limb = |part: &[(usize, i128)], q| {
            (0..SIZE)
                .map(|i| residue(part.iter().filter(|t| t.0 == i).map(|t| t.1).sum::<i128>().into(), q))
                .collect::<Vec<_>>()
        };
        parts.iter().flat_map(|part| primes.iter().flat_map(|&q| limb(part, q))).collect()
    };
    let transform = |primes: &[u64], parts: &[&[(usize, i128)]]| {
        let mut poly = ring.upload(primes, &residues(primes, parts)).unwrap();
        poly.ntt().map(|()| poly).unwrap()
    };
    let check = |poly: lockstep_fhe::Result<Poly>, primes: &[u64], parts: &[&[(usize, i128)]]| {
        assert!(poly.unwrap().download() == transform(primes, parts).download(), "{parts:?}");
    };
    let (a, b) = (transform(two, &[&[(0, 5), (1023, -1)], &[(1, 2)]]), transform(two, &[&[(1, 3)]]));
    check(a.add(&b), two, &[&[(0, 5), (1, 3), (1023, -1)], &[(1, 2)]]);
    check(a.sub(&a).and_then(|zero| zero.add_real(-2f64.powi(100))), two, &[&[(0, -1 << 100)], &[]]);
    check(b.neg().and_then(|b| b.mul_real(-2.0)), two, &[&[(1, 6)]]);
    check(a.tensor(&b), two, &[&[(1, 15), (0, 3)], &[(2, 6)]]);
    check(a.automorphism(3), two, &[&[(0, 5), (1021, -1)], &[(3, 2)]]);
    check(b.mul_real(2f64.powi(52)).and_then(|b| b.rescale(1)), &primes[..1], &[&[(1, 12)]]);
    check(
        a.inner_product(&transform(two, &[&[(0, 1)], &[], &[(0, 1)], &[(2, 1)]])),
        two,
        &[&[(0, 5), (1, 2), (1023, -1)], &[(3, 2)]],
    );
    let mut message = vec![0; SIZE];
    message[2] = 12288;
    let scaled = (i128::from(two[0]) * i128::from(two[1]) * 12288 + 12289 / 2) / 12289;
    check(ring.scaled_plaintext(two, 12289, &message), two, &[&[(2, scaled)]]);

    let mut x = a.add(&a).unwrap();
    x.sub_assign(&a)
        .and_then(|()| x.add_assign(&b))
        .and_then(|()| x.neg_assign())
        .and_then(|()| x.inverse_ntt())
        .unwrap();
    assert!(
        x.convert(&primes[2..]).unwrap().download().unwrap()
            == residues(&primes[2..], &[&[(0, -5), (1, -3), (1023, 1)], &[(1, -2)]])
    );
    let stranger = Ring::new(device, SIZE, two).unwrap().upload(two, &[0; 2 * SIZE]).unwrap();
    for (result, cause) in [
        (x.add(&a), "both be transforms"),
        (x.tensor(&x), "must be a transform"),
        (x.add(&stranger), "another ring"),
        (b.add(&a), "more parts"),
        (a.rescale(2), "2 of 2"),
        (a.automorphism(2), "not odd"),
        (a.mul_real(f64::NAN), "NaN"),
        (ring.upload(two, &[u64::MAX; 2 * SIZE]), "not under"),
        (ring.upload(two, &[0; SIZE]), "whole polynomials"),
        (ring.upload(&[7], &[0; SIZE]), "7 is not"),
    ] {
        assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
    }
    x.set_zero().unwrap();
    assert!(x.download().unwrap() == [0; 4 * SIZE]);
}
