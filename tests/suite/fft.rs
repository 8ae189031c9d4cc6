//! The double-double FFT, through its public interface, on every backend.

use bytemuck::cast_slice;
use lockstep_fhe::f128::{Complex, F128, Fft};
use lockstep_fhe::{Device, Result};

use crate::common::{CPU, Numbers, OPENCL, on_every_backend};
use crate::f128::{awkward_reals, edge_words};
use crate::oracle::torus::wide_product;

on_every_backend! {
    round_trips_are_exact_or_within_28_bits,
    products_are_within_their_bound,
    the_spectrum_has_the_documented_order,
    pointwise_products_are_the_complex_types,
    conversions_are_the_scalar_types,
    bad_input_is_named_and_an_empty_batch_is_fine,
    a_nan_spoils_only_its_own_polynomial,
}

/// log2 of the largest distance between words of `bits` bits; -∞ if they are equal.
fn log_error(found: impl IntoIterator<Item = u128>, wanted: &[u128], bits: u32) -> f64 {
    let distance =
        |(a, b): (u128, &u128)| ((a.wrapping_sub(*b) << (128 - bits)) as i128 >> (128 - bits)).unsigned_abs();
    (found.into_iter().zip(wanted).map(distance).max().unwrap() as f64).log2()
}

/// Four polynomials of `bits`-bit values, extended by their signs: arbitrary, all least, all greatest, and either.
fn polynomials(numbers: &mut Numbers, size: usize, bits: u32) -> Vec<u128> {
    let mut value = |i: usize| match i / size {
        0 => numbers.wide() as i128,
        1 => i128::MIN,
        2 => i128::MAX,
        _ => [i128::MIN, i128::MAX][numbers.below(2)],
    };
    (0..4 * size).map(|i| (value(i) >> (128 - bits)) as u128).collect()
}

fn round_trips_are_exact_or_within_28_bits(device: &Device) {
    let mut numbers = Numbers::new(22);
    for size in (6..=16).map(|log| 1 << log) {
        let fft = Fft::new(device, size).unwrap();
        macro_rules! error {
            ($w:ty) => {{
                let wide = polynomials(&mut numbers, size, <$w>::BITS);
                let batch = fft.upload(&wide.iter().map(|&word| word as $w).collect::<Vec<_>>()).unwrap();
                let torus =
                    fft.inverse_torus::<$w>(&fft.forward_torus(&batch).unwrap()).unwrap().download().unwrap();
                assert!(
                    fft.inverse_integer::<$w>(&fft.forward_integer(&batch).unwrap())
                        .unwrap()
                        .download()
                        .unwrap()
                        == torus
                );
                log_error(torus.into_iter().map(u128::from), &wide, <$w>::BITS)
            }};
        }
        let errors = [error!(u32), error!(u64), error!(u128)];
        println!("round trip, {size}: 2^{:.1}", errors[2]);
        assert!(errors[0] < 0.0 && errors[1] < 0.0 && errors[2] < 28.0, "{size}: {errors:?}");
    }
}

fn products_are_within_their_bound(device: &Device) {
    let mut numbers = Numbers::new(23);
    for log_size in 6..=14 {
        let (size, fft) = (1 << log_size, Fft::new(device, 1 << log_size).unwrap());
        let integers = polynomials(&mut numbers, size, 16);
        let narrow: Vec<_> = integers.iter().map(|&word| word as u32).collect();
        macro_rules! check {
            ($w:ty) => {{
                let torus = polynomials(&mut numbers, size, <$w>::BITS);
                let found =
                    fft.product(&torus.iter().map(|&word| word as $w).collect::<Vec<_>>(), &narrow).unwrap();
                let errors: Vec<_> = (found.chunks(size).zip(torus.chunks(size)).zip(integers.chunks(size)))
                    .map(|((found, a), b)| {
                        log_error(found.iter().copied().map(u128::from), &wide_product(a, b), <$w>::BITS)
                    })
                    .collect();
                let bound = f64::from(<$w>::BITS + log_size) - 84.0;
                assert!(errors.iter().all(|&error| error <= bound), "{size}: {errors:?} against {bound}");
                errors
            }};
        }
        let [.., errors] = [check!(u32), check!(u64), check!(u128)];
        println!(
            "product, {size}: random 2^{:.1}, extreme 2^{:.1}",
            errors[0],
            errors[1].max(errors[2]).max(errors[3])
        );
    }
}

fn the_spectrum_has_the_documented_order(device: &Device) {
    for size in [64usize, 2048, 8192] {
        let (fft, mut monomial) = (Fft::new(device, size).unwrap(), vec![F128::ZERO; size]);
        monomial[size - 3] = F128::from(2.0);
        let spectrum = fft.forward(&fft.upload(&monomial).unwrap()).unwrap().download().unwrap();
        assert_eq!(spectrum.len(), size / 2);
        for (p, found) in spectrum.into_iter().enumerate() {
            let exponent =
                (1 + 4 * (p.reverse_bits() >> (usize::BITS - (size / 2).ilog2()))) * (size - 3) % (2 * size);
            let (sin, cos) = (F128::PI * F128::from(exponent as f64 / size as f64)).sin_cos();
            let error = found - Complex::new(cos + cos, sin + sin);
            assert!(error.re.hi().hypot(error.im.hi()) < 2f64.powi(-98), "{size}, point {p}");
        }
    }
}

fn pointwise_products_are_the_complex_types(device: &Device) {
    let fft = Fft::new(device, 128).unwrap();
    let [a, b] = [1, 2].map(|seed| {
        let mut numbers = Numbers::new(seed);
        let mut real = || F128::from_torus(numbers.wide()) * F128::from(f64::from(1 << numbers.below(20)));
        (0..3 * 64).map(|_| Complex::new(real(), real())).collect::<Vec<_>>()
    });
    let [on_a, on_b] = [&a, &b].map(|points| fft.upload(points).unwrap());
    let mut sum = fft.multiply(&on_a, &on_b).unwrap();
    assert!(on_a.download().unwrap() == a && sum.len() == 3);
    assert!(sum.download().unwrap() == a.iter().zip(&b).map(|(&a, &b)| a * b).collect::<Vec<_>>());
    fft.multiply_add(&on_a, &on_a, &mut sum).unwrap();
    for ((found, &a), &b) in sum.download().unwrap().into_iter().zip(&a).zip(&b) {
        let (error, size) =
            (found - (a * b + a * a), a.re.hi().hypot(a.im.hi()) + b.re.hi().hypot(b.im.hi()));
        assert!(error.re.hi().hypot(error.im.hi()) < size * size * 2f64.powi(-101));
    }
}

/// A constant polynomial has its constant at every point, exactly. That shows a device's conversions.
fn conversions_are_the_scalar_types(device: &Device) {
    let fft = Fft::new(device, 64).unwrap();
    let reals = awkward_reals();
    let spectra = fft
        .upload(&reals.iter().flat_map(|&x| [Complex::new(x, F128::ZERO); 32]).collect::<Vec<_>>())
        .unwrap();
    macro_rules! check {
        ($($w:ty),*) => {$(
            let words: Vec<_> = edge_words().map(|word| word as $w).collect();
            let batch = fft.upload(&words.iter().flat_map(|&word| (0..64).map(move |i| if i == 0 { word } else { 0 })).collect::<Vec<_>>()).unwrap();
            let found = [fft.forward_integer(&batch), fft.forward_torus(&batch)].map(|spectra| spectra.unwrap().download().unwrap());
            for (i, &word) in words.iter().enumerate() {
                assert_eq!([found[0][32 * i].re, found[1][32 * i + 31].re], [F128::from_integer(word), F128::from_torus(word)]);
            }
            let found = [fft.inverse_integer::<$w>(&spectra), fft.inverse_torus(&spectra)].map(|words| words.unwrap().download().unwrap());
            for (i, x) in reals.iter().enumerate() {
                assert_eq!([found[0][64 * i], found[1][64 * i]], [x.to_integer::<$w>(), x.to_torus()], "{x:?}");
            }
        )*};
    }
    check!(u32, u64, u128);
}

fn bad_input_is_named_and_an_empty_batch_is_fine(device: &Device) {
    fn refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for size in [0, 1, 32, 100, 1 << 17, usize::MAX] {
        refused(Fft::new(device, size), "use a power of two from 64 to 65536");
    }
    let fft = Fft::new(device, 64).unwrap();
    let spectra = |fft: &Fft, points: usize| fft.upload(&vec![Complex::default(); points]).unwrap();
    refused(fft.upload(&[0u64; 65]), "65 coefficients are not whole polynomials of 64");
    refused(fft.product(&[0u64; 128], &[0u32; 64]), "unequal lengths: 2 and 1");
    refused(
        fft.multiply_add(&spectra(&fft, 32), &spectra(&fft, 32), &mut spectra(&fft, 96)),
        "unequal lengths: 1 and 3",
    );
    refused(fft.inverse(&spectra(&Fft::new(device, 128).unwrap(), 64)), "has size 128");
    let stranger = Fft::new(if device.name() == CPU.name() { &OPENCL } else { &CPU }, 64).unwrap();
    refused(fft.multiply(&spectra(&fft, 32), &spectra(&stranger, 32)), "another device");
    for size in [64, 1 << 16] {
        assert_eq!(Fft::new(device, size).unwrap().product::<u128, u32>(&[], &[]), Ok(Vec::new()));
    }
}

fn a_nan_spoils_only_its_own_polynomial(device: &Device) {
    let mut reals = vec![F128::from(3e-320); 5 * 64];
    for (row, odd) in [f64::NAN, f64::INFINITY, f64::MAX].into_iter().enumerate() {
        reals[64 * (row + 1)..][..2].fill(odd.into());
    }
    let fft = Fft::new(device, 64).unwrap();
    let spectra = fft.forward(&fft.upload(&reals).unwrap()).unwrap();
    let back = fft.inverse(&spectra).unwrap().download().unwrap();
    let words = fft.inverse_torus::<u64>(&spectra).unwrap().download().unwrap();
    assert!([64, 65, 128, 129, 192, 193].iter().all(|&i| !back[i].is_finite()));
    assert!(back.iter().zip(words).all(|(x, word)| x.is_finite() || word == 0));
    assert!(back[..64].iter().chain(&back[256..]).all(|x| (x.hi() - 3e-320).abs() < 1e-321));

    // Devices need not agree on the sign or payload of a NaN.
    let bits = |device: &Device| {
        let fft = Fft::new(device, 64).unwrap();
        let spectra = fft.forward(&fft.upload(&reals).unwrap()).unwrap();
        let squares = fft.multiply(&spectra, &spectra).unwrap();
        let back =
            [&spectra, &squares].map(|spectra| fft.inverse(spectra).unwrap().download().unwrap()).concat();
        let doubles = [cast_slice::<_, f64>(&spectra.download().unwrap()), cast_slice(&back)].concat();
        doubles.into_iter().map(|x| (!x.is_nan()).then_some(x.to_bits())).collect::<Vec<_>>()
    };
    assert!(bits(device) == bits(&CPU));
}
