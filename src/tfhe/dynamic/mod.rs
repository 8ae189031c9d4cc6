//! Integers whose type is chosen at run time, for interpreters and for bindings to other languages.
//!
//! [`Dynamic`] takes the place of the Rust type in [`Fhe`] and [`Ciphertext`], and the value carries its [`Type`]: `bool`, or
//! any even width from 2 to 512 bits. Such values are loaded, computed, compressed and stored as typed ones are, and have the
//! same files. An [`Operation`] takes the place of the operators, and a [`Clear`] that of a Rust number.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::tfhe::dynamic::{Clear, Operation, Type};
//! use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
//!
//! let ty: Type = "i6".parse()?;
//! let operation: Operation = "div_rem".parse()?;
//!
//! let client = ClientKey::generate(&Params::CLASSIC);
//! let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
//! let a = server.load(&client.encrypt_dynamic(&Clear::from_i128(ty, -30)?)?)?;
//! let b = Clear::from_i128(ty, 7)?.to_operand();
//!
//! let results = server.compute(operation.apply(ty, &[a, b]))?;
//! assert_eq!(client.decrypt_dynamic(&results[0])?.to_string(), "-4");
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```

mod clear;
mod simulator;

use std::borrow::Borrow;

pub use clear::Clear;
pub use simulator::Simulator;

use super::client_key::{decrypt, encrypt};
use super::public_key::encrypt_in_public;
use super::radix::Radix;
pub use super::radix::{Operation, Role, Type};
use super::{Ciphertext, ClientKey, Fhe, Plain, PublicKey};
use crate::{Error, Result};

/// Stands for the `T` of an [`Fhe`] or a [`Ciphertext`] that carries its own [`Type`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dynamic;

impl Operation {
    /// Records the operation on values of type `ty`, and gives a result for each of its
    /// [`result_types`](Self::result_types).
    ///
    /// As with the operators of [`Fhe`], a mistake is carried in the results, and [`compute`](super::Evaluator::compute)
    /// returns it. That includes operands of the wrong type or number.
    #[must_use]
    pub fn apply(self, ty: Type, operands: &[impl Borrow<Fhe<Dynamic>>]) -> Vec<Fhe<Dynamic>> {
        let operands: Vec<_> = operands.iter().map(|operand| &operand.borrow().radix).collect();
        Radix::apply(self, ty, &operands).into_iter().map(Fhe::new).collect()
    }
}

impl<T: Plain> Fhe<T> {
    /// The same value, with its type known only at run time.
    pub fn into_dynamic(self) -> Fhe<Dynamic> {
        Fhe::new(self.radix)
    }
}

impl Fhe<Dynamic> {
    /// The value's type.
    pub fn ty(&self) -> Type {
        self.radix.ty()
    }

    /// The same value as an `Fhe<T>`. It must have that type: this does not cast.
    pub fn into_typed<T: Plain>(self) -> Result<Fhe<T>> {
        require_type::<T>(self.ty()).map(|()| Fhe::new(self.radix))
    }
}

impl<T: Plain> Ciphertext<T> {
    /// The same ciphertext, with its type known only at run time.
    pub fn into_dynamic(self) -> Ciphertext<Dynamic> {
        Ciphertext::new(self.raw)
    }
}

impl Ciphertext<Dynamic> {
    /// The type of the encrypted value.
    pub fn ty(&self) -> Type {
        self.raw.ty
    }

    /// The same ciphertext as a `Ciphertext<T>`. It must have that type.
    pub fn into_typed<T: Plain>(self) -> Result<Ciphertext<T>> {
        require_type::<T>(self.ty()).map(|()| Ciphertext::new(self.raw))
    }
}

impl ClientKey {
    /// [`encrypt`](Self::encrypt), for a value of any [`Type`].
    pub fn encrypt_dynamic(&self, value: &Clear) -> Result<Ciphertext<Dynamic>> {
        let raw = encrypt(self, value.ty(), value.digits());
        raw.keys.clone().map(|_| Ciphertext::new(raw))
    }

    /// [`decrypt`](Self::decrypt), for a value of any [`Type`].
    pub fn decrypt_dynamic(&self, ciphertext: &Ciphertext<Dynamic>) -> Result<Clear> {
        Ok(Clear::from_digits(ciphertext.ty(), decrypt(self, &ciphertext.raw)?))
    }
}

impl PublicKey {
    /// [`encrypt`](Self::encrypt), for a value of any [`Type`].
    pub fn encrypt_dynamic(&self, value: &Clear) -> Result<Ciphertext<Dynamic>> {
        encrypt_in_public(self, value.ty(), value.digits()).map(Ciphertext::new)
    }
}

fn require_type<T: Plain>(found: Type) -> Result<()> {
    if found == T::TYPE {
        Ok(())
    } else {
        Err(Error::Invalid(format!("the value is {found}, not {}", T::TYPE)))
    }
}
