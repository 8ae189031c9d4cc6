//! A confidential token ledger. The server is another process: it sees who pays whom, but no balance or amount, nor whether
//! a payment was covered.
//!
//! This assumes that every amount was honestly encrypted, since nothing proves it. Whoever could send a crafted one and
//! then see a decrypted balance would learn bits of the key. Nothing proves that the server kept these rules, either.

mod processes;

use std::io::{Read, Write};

use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Params, ServerKey};
use lockstep_fhe::{Device, Stored};
use processes::Outcome;

const ACCOUNTS: [&str; 3] = ["Ada", "Ben", "Cy"];
/// The payer and the payee of each payment, which are public.
const PAYMENTS: [(usize, usize); 3] = [(0, 1), (2, 0), (1, 2)];

fn server(from: &mut dyn Read, to: &mut dyn Write) -> Outcome {
    let server = Evaluator::new(&ServerKey::read_from(&mut *from)?, &Device::auto()?)?;
    let mut next = || server.load(&Ciphertext::<u32>::read_from(&mut *from)?);
    let mut balances = ACCOUNTS.iter().map(|_| next()).collect::<Result<Vec<_>, _>>()?;
    for (payer, payee) in PAYMENTS {
        let amount = next()?;
        let moved = balances[payer].ge(&amount).select(&amount, 0);
        balances[payer] -= &moved;
        balances[payee] += &moved;
    }
    for balance in server.compute(balances.iter().map(|balance| balance.compress()).collect::<Vec<_>>())? {
        balance.write_to(&mut *to)?;
    }
    Ok(())
}

fn client(from: &mut dyn Read, to: &mut dyn Write) -> Outcome {
    let client = ClientKey::generate(&Params::CLASSIC);
    client.server_key().write_to(&mut *to)?;
    // Cy cannot cover 900, so that payment moves nothing.
    let (balances, amounts) = ([1000u32, 50, 300], [400, 900, 425]);
    for value in balances.into_iter().chain(amounts) {
        client.encrypt(value).write_to(&mut *to)?;
    }
    for (name, expected) in ACCOUNTS.into_iter().zip([600, 25, 725]) {
        let balance: u32 = client.decrypt(&Ciphertext::read_from(&mut *from)?)?;
        println!("{name} has {balance}");
        assert_eq!(balance, expected);
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    processes::main(client, server)
}
