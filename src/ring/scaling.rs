//! Scales a plaintext up to the ciphertext modulus, on the host. It is in this layer because `rns` offers it as well as `bfv`.

use lockstep_reference::rns::Modulus;

/// BFV's encoding: round(Q·m/t) for each coefficient m, in each limb.
///
/// This equals (Q·m − r)/t, where r is the residue of Q·m modulo t that is nearest to zero. Q vanishes modulo each limb's
/// prime, which leaves −r/t.
pub(crate) fn scaled_plaintext(moduli: &[Modulus], t: &Modulus, coefficients: &[u64]) -> Vec<u64> {
    let whole = t.factor(t.product(moduli.iter().map(|m| m.q)));
    let limb = |&m: &Modulus| {
        let outer = m.factor(m.sub(0, m.inverse(t.q)));
        coefficients.iter().map(move |&x| m.scale(m.reduce_signed(t.centred(t.scale(x, whole))), outer))
    };
    moduli.iter().flat_map(limb).collect()
}
