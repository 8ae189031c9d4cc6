//! The RNS kernels against big integers.

use lockstep_fhe::Device;
use lockstep_fhe::rns::{Poly, Ring};
use lockstep_fhe::unstable::{BigInt, backend};
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::kernels::{Convert, ConvertJob, Ntt, Operand, SumJob, SumOfProducts, Term};
use lockstep_reference::rns::{MAX_SIZE, MAX_TERMS, Modulus, NttJob, RingSpec, is_prime, ring_primes};
use lockstep_reference::samples::{Case, Family};
use lockstep_reference::{Backend, Call, HostCall, HostRows, Kernel, Source};

use crate::common::{CPU, Numbers, OPENCL, on_every_backend};
use crate::samples::{assert_alike, samples_of};

on_every_backend!(
    the_public_steps_are_right_and_checked,
    transforms_equal_their_oracle,
    sums_of_products_equal_their_oracle,
    conversions_equal_their_oracle,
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

const CASE: Case = Case::with_size(SIZE, 2);

fn limb(rows: &HostRows, row: usize) -> Vec<u64> {
    bytemuck::pod_collect_to_vec(&rows.words()[2 * SIZE * row..][..2 * SIZE])
}

/// A row of a sample's source, which may be its target.
fn input(sample: &HostCall, source: usize, row: usize) -> Vec<u64> {
    limb(sample.from[source].as_ref().unwrap_or(&sample.to), row)
}

fn prime(position: u32) -> u64 {
    CASE.moduli()[position as usize].q
}

fn centred(x: BigInt, q: &BigInt) -> BigInt {
    (x + (q >> 1)) % q - (q >> 1)
}

fn residues(q: u64, value: impl Fn(usize) -> BigInt) -> Vec<u64> {
    (0..SIZE).map(|i| residue(value(i), q)).collect()
}

/// Each sample of a kernel, with the device's result.
fn results<K: Kernel>(device: &Device) -> Vec<(HostCall, HostRows)> {
    let backend = &**backend(device);
    let ring = Family::Rns.load(&CASE, backend).unwrap();
    K::samples(&CASE)
        .into_iter()
        .map(|sample| (sample.clone(), sample.run(backend, ring.as_ref()).unwrap()))
        .collect()
}

fn transforms_equal_their_oracle(device: &Device) {
    for (sample, found) in results::<Ntt>(device) {
        let Call::Ntt(call) = &sample.call else { unreachable!() };
        for (index, job) in call.jobs.iter().enumerate() {
            let (from, found) = (input(&sample, 0, job.from as usize), limb(&found, job.to as usize));
            let q = prime(job.prime);
            let from_prime = prime(job.from_prime).into();
            let lifted = residues(q, |i| centred(from[i].into(), &from_prime));
            let divided = |words: Vec<u64>| match call.divisions.get(index) {
                Some(division) => {
                    let dividend = input(&sample, 1, division.dividend as usize);
                    residues(q, |i| (BigInt::from(dividend[i]) - words[i]) * division.inverse)
                }
                None => words,
            };
            assert!(
                if call.inverse { values(&found, q) == from } else { divided(values(&lifted, q)) == found },
                "{job:?}"
            );
        }
    }
}

fn sums_of_products_equal_their_oracle(device: &Device) {
    for (sample, found) in results::<SumOfProducts>(device) {
        let Call::SumOfProducts(call) = &sample.call else { unreachable!() };
        let words = |limb: Operand| {
            let row = input(&sample, limb.source as usize, limb.row as usize);
            (0..SIZE)
                .map(|i| BigInt::from(row[(limb.part as usize * SIZE + i) >> limb.shift]))
                .collect::<Vec<_>>()
        };
        for job in &call.jobs {
            let (q, (products, multiples)) = (prime(job.prime), call.terms_of(job));
            let products = products.iter().map(|term| [words(term.limb), words(term.other())]);
            let multiples = multiples.iter().map(|term| [words(term.limb), vec![term.factor.into(); SIZE]]);
            let (terms, points): (Vec<_>, _) = (products.chain(multiples).collect(), points(q));
            let expected = residues(q, |i| {
                let point = residue(BigInt::from(points[i]).modpow(&job.galois.into(), &q.into()), q);
                let moved = points.iter().position(|&other| other == point).unwrap();
                terms.iter().map(|[a, b]| &a[moved] * &b[moved]).sum::<BigInt>() + job.constant
            });
            assert!(limb(&found, job.to as usize) == expected, "{job:?}");
        }
    }
}

fn conversions_equal_their_oracle(device: &Device) {
    let [inner, outer] = CASE.arbitrary::<[u64; 2]>("factors", 1)[0];
    for (sample, found) in results::<Convert>(device) {
        let Call::Convert(call) = &sample.call else { unreachable!() };
        for ConvertJob { how, from, to } in &call.jobs {
            let primes: Vec<_> = how.sources().iter().map(|source| prime(source.0)).collect();
            let whole: BigInt = primes.iter().product();
            let units: Vec<_> =
                primes.iter().map(|&q| (&whole / q) * (&whole / q).modinv(&q.into()).unwrap()).collect();
            let limbs: Vec<_> = (0..primes.len()).map(|k| input(&sample, 0, *from as usize + k)).collect();
            let joined =
                |i: usize| units.iter().zip(&limbs).map(|(unit, limb)| unit * limb[i]).sum::<BigInt>();
            for (row, (target, _)) in (*to as usize..).zip(how.targets()) {
                let expected = residues(prime(target), |i| centred(joined(i) * inner, &whole) * outer);
                assert!(limb(&found, row) == expected, "{} sources, row {row}", primes.len());
            }
        }
    }
}

/// Equal residues make the largest sums, which the lazy reductions must survive.
#[test]
fn every_vector_level_gives_the_same_bytes_at_every_size() {
    let cpus: Vec<_> = Level::available().into_iter().map(|level| Cpu::with(level, 3).unwrap()).collect();
    for case in (10..=17).map(|log| Case::with_size(1 << log, 2)) {
        let mut samples = samples_of(Family::Rns, &case);
        for rows in
            samples.iter_mut().flat_map(|sample| sample.from.iter_mut().flatten().chain([&mut sample.to]))
        {
            for (limb, m) in rows.rows_mut().zip(case.moduli()) {
                limb.as_chunks_mut().0.fill(bytemuck::cast::<_, [u32; 2]>(m.q - 1));
            }
        }
        assert_alike(&samples, &case, [&**backend(&CPU)].into_iter().chain(cpus.iter().map(|cpu| cpu as _)));
    }
}

/// The arithmetic of a transform depends on its prime: it changes at 2^50, and with IFMA where 69 times the prime passes 2^52.
#[test]
fn transforms_are_right_on_both_sides_of_each_limit_on_primes() {
    let cpus = Level::available().into_iter().map(|level| Cpu::with(level, 1).unwrap()).collect::<Vec<_>>();
    for size in [SIZE, MAX_SIZE] {
        let below = |limit: u64| ring_primes(size, 0..limit).next_back().unwrap();
        let above = |limit: u64| ring_primes(size, limit..1 << 61).next().unwrap();
        let limits = [(1 << 52) / 69, 1 << 50, 1 << 52].map(|limit| [below(limit), above(limit)]);
        for &q in limits.as_flattened().iter().chain(&[above(0), below(1 << 61)]) {
            let edge = |word: u64| [0, 1, q - 1].get((word >> 62) as usize).copied().unwrap_or(word % q);
            let words: Vec<_> = Numbers::new(q).words(size).into_iter().map(edge).collect();
            let mut expected = (size == SIZE).then(|| values(&words, q));
            for cpu in &cpus {
                let ring = cpu.load(&Source::Ring(RingSpec::new(size, &[q]).unwrap())).unwrap();
                let mut limb = cpu.alloc(1, 2 * size).unwrap();
                cpu.write(&mut limb, 0, bytemuck::cast_slice(&words)).unwrap();
                let [there, back] = [false, true].map(|inverse| {
                    let jobs = vec![NttJob { from: 0, from_prime: 0, to: 0, prime: 0 }];
                    Ntt { inverse, jobs, ..Ntt::default() }.run(cpu, Some(&ring), [None], &mut limb).unwrap();
                    let mut found = vec![0u64; size];
                    cpu.read(&limb, 0, bytemuck::cast_slice_mut(&mut found)).unwrap();
                    found
                });
                assert!(there == *expected.get_or_insert_with(|| there.clone()), "{}, {q}", cpu.name());
                assert!(back == words, "{}, {q}", cpu.name());
            }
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
        let product = Term::product(Operand::default(), Operand { row: 1, ..Operand::default() });
        let mut call = SumOfProducts::default();
        (0..MAX_TERMS).for_each(|to| {
            call.push(
                SumJob { to: to as u32, galois: 1, ..SumJob::default() },
                vec![product; to],
                [Term { factor: q - 1, ..product }],
            )
        });
        let sum = |terms: u32, i: usize| residue((BigInt::from(words[SIZE + i]) * terms - 1) * words[i], q);
        let expected: Vec<_> =
            call.jobs.iter().flat_map(|job| (0..SIZE).map(|i| sum(job.products, i))).collect();
        for (index, backend) in cpus.iter().map(|cpu| cpu as &dyn Backend).chain([opencl]).enumerate() {
            let ring = backend.load(&Source::Ring(RingSpec::new(SIZE, &[q]).unwrap())).unwrap();
            let [mut from, mut to] = [2, MAX_TERMS].map(|rows| backend.alloc(rows, 2 * SIZE).unwrap());
            let mut found = vec![0u64; expected.len()];
            backend.write(&mut from, 0, bytemuck::cast_slice(&words)).unwrap();
            call.clone().run(backend, Some(&ring), [&from], &mut to).unwrap();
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
    let backend = &**backend(device);
    let rings = [
        (512, &[12289][..], "power of two"),
        (1024, &[12291], "not a prime"),
        (4096, &[12289], "1 modulo 8192"),
        (1024, &[12289; 2], "twice"),
    ];
    for (size, primes, cause) in rings {
        assert!(Ring::new(device, size, primes).unwrap_err().to_string().contains(cause), "{cause}");
    }
    let (ring, mut rows) = (
        backend.load(&Source::Ring(RingSpec::new(1024, &[12289]).unwrap())).unwrap(),
        backend.alloc(2, 2048).unwrap(),
    );
    let job = |from, to, prime| NttJob { from, from_prime: prime, to, prime };
    let mut ntt = |jobs: &[NttJob]| {
        Ntt { jobs: jobs.into(), ..Ntt::default() }.run(backend, Some(&ring), [None], &mut rows)
    };
    for (jobs, cause) in [
        (&[job(2, 2, 0)][..], "do not fit"),
        (&[job(0, 1, 0)], "in place"),
        (&[job(0, 0, 1)], "prime 1"),
        (&[job(1, 1, 0); 2], "after row"),
    ] {
        assert!(ntt(jobs).unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert_eq!(ntt(&[]), Ok(()));
}

fn the_public_steps_are_right_and_checked(device: &Device) {
    let primes: Vec<_> = CASE.moduli().iter().map(|m| m.q).collect();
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
