//! What BFV and CKKS share, used through code that is generic in the scheme.

use lockstep_fhe::rlwe::{
    Ciphertext, ClientKey, Evaluator, Fhe, Number, Operand, Outputs, PublicKey, Scheme, ServerKey,
};
use lockstep_fhe::{Error, Result, Stored, bfv, ckks};

use super::cpu;

/// A scheme's keys, and a way to compare its numbers `N` with small integers.
struct Keys<S, N> {
    client: ClientKey<S>,
    server: Evaluator<S>,
    nearest_integer: fn(N) -> i32,
}

impl<S: Scheme, N: Number<S> + From<i32>> Keys<S, N> {
    fn new(params: &S, steps: &[isize], nearest_integer: fn(N) -> i32) -> Result<Self> {
        let client = ClientKey::generate(params);
        let server = Evaluator::new(&client.server_key_with_rotations(steps), &cpu())?;
        Ok(Self { client, server, nearest_integer })
    }

    fn load(&self, values: [i32; 3]) -> Result<Fhe<S>> {
        self.server.load(&self.client.encrypt(&values.map(N::from))?)
    }

    fn decrypt(&self, ciphertext: &Ciphertext<S>) -> [i32; 4] {
        let slots: Vec<N> = self.client.decrypt(ciphertext).unwrap();
        [0, 1, 2, 3].map(|i| (self.nearest_integer)(slots[i]))
    }

    fn reveal(&self, value: Fhe<S>) -> [i32; 4] {
        self.decrypt(&self.server.compute(value).unwrap())
    }

    fn compute<O: Outputs<S>>(&self, values: O) -> Result<O::Ciphertexts> {
        self.server.compute(values)
    }

    /// Checks each form of `+`, `-` and `*`, for an operand whose first slots are `right`.
    fn check_operand(&self, operand: impl Operand<S> + Clone, right: [i32; 4]) -> Result<()> {
        let left = [1, -2, 3, 0];
        let x = self.load([1, -2, 3])?;
        macro_rules! check {
            ($($operator:tt $assign:tt),+) => {$(
                let mut assigned = x.clone();
                assigned $assign operand.clone();
                for found in [&x $operator operand.clone(), x.clone() $operator operand.clone(), assigned] {
                    assert_eq!(self.reveal(found), [0, 1, 2, 3].map(|i| left[i] $operator right[i]));
                }
            )+};
        }
        check!(+ +=, - -=, * *=);
        Ok(())
    }

    fn check_operators(&self) -> Result<()>
    where
        N: Operand<S>,
    {
        let y = self.load([4, 5, -6])?;
        let clear = [4, 5, -6].map(N::from);
        self.check_operand(&y, [4, 5, -6, 0])?;
        self.check_operand(y.clone(), [4, 5, -6, 0])?;
        self.check_operand(&clear, [4, 5, -6, 0])?;
        self.check_operand(&clear[..], [4, 5, -6, 0])?;
        self.check_operand(&clear.to_vec(), [4, 5, -6, 0])?;
        self.check_operand(N::from(7), [7; 4])?;
        assert_eq!([self.reveal(-&y), self.reveal(-y)], [[-4, -5, 6, 0]; 2]);
        Ok(())
    }

    fn check_methods(&self) -> Result<()> {
        let x = self.load([1, -2, 3])?;
        assert_eq!(self.reveal(x.rotate(1)), [-2, 3, 0, 0]);
        assert_eq!(self.reveal(x.rotate(-1)), [0, 1, -2, 3]);
        assert_eq!(self.reveal(x.sum_slots()), [2; 4]);
        assert_eq!(self.reveal(x.dot(&x)), [14; 4]);
        assert_eq!(self.reveal(x.polynomial(&[5, 0, 2].map(N::from))), [7, 13, 23, 5]);
        let matrix = [[1, 2, 3], [4, 5, 6]].map(|row| row.map(N::from));
        assert_eq!(self.reveal(x.matrix_product(&matrix)), [6, 12, 0, 0]);

        let () = self.server.clone().evaluate([&x])?;
        let (whole, [compressed], listed) = self.compute((&x, [x.compress()], vec![-&x]))?;
        let sliced: Vec<Ciphertext<S>> = self.compute(&[x][..])?;
        assert!(compressed.to_bytes()?.len() < whole.to_bytes()?.len());
        assert_eq!([&whole, &compressed, &sliced[0]].map(|value| self.decrypt(value)), [[1, -2, 3, 0]; 3]);
        assert_eq!(self.decrypt(&listed[0]), [-1, 2, -3, 0]);
        Ok(())
    }

    fn check_keys(&self) -> Result<()> {
        let params: &S = self.client.params();
        let public: PublicKey<S> = self.client.public_key()?;
        let key: ServerKey<S> = self.client.server_key();
        let server = Evaluator::new(&key, &cpu())?;
        let x = server.load(&public.encrypt(&[N::from(6)])?)?;
        assert_eq!(self.decrypt(&server.compute(&x * &x)?), [36, 0, 0, 0]);
        assert!(matches!(server.compute(x.rotate(1)), Err(Error::Operand { operation: "rotate", .. })));

        let seeded = |params: &S| ClientKey::insecure_from_seed(params, 1u64).encrypt(&[N::from(1)]);
        let digest: [u8; 32] = seeded(params)?.digest();
        assert_eq!([seeded(public.params())?.digest(), seeded(key.params())?.digest()], [digest; 2]);
        assert_eq!(server.load(&seeded(params)?).err(), Some(Error::OtherKeys));
        Ok(())
    }
}

#[test]
fn generic_code_runs_on_bfv() -> Result<()> {
    let params = bfv::Params::insecure_from_bits(1024, &[50, 50, 50], &[55], 12289)?;
    let steps = [params.rotations_for_sums(), params.rotations_for_matrix(2, 3), vec![-1]].concat();
    let keys = Keys::new(&params, &steps, |slot: i32| slot)?;
    keys.check_operators()?;
    keys.check_methods()?;
    keys.check_keys()
}

#[test]
fn generic_code_runs_on_ckks() -> Result<()> {
    let params = ckks::Params::insecure_from_bits(1024, &[60, 40, 40], &[60], 40)?;
    let steps = [params.rotations_for_sums(), params.rotations_for_matrix(2, 3), vec![-1]].concat();
    let keys = Keys::new(&params, &steps, |slot: f64| {
        assert!((slot - slot.round()).abs() < 1e-4, "{slot} is too far from an integer");
        slot.round() as i32
    })?;
    keys.check_operators()?;
    keys.check_methods()?;
    keys.check_keys()
}
