//! A sealed second-price auction. Bidders encrypt with the public key. The server is another process, and sees no bid. The
//! auctioneer, who has the secret key, is sent only the winner and the price.
//!
//! This assumes honest bidders, since nothing proves that a bid was honestly encrypted. A bidder could copy another's bid,
//! or craft one whose published result leaks bits of the key. The server must not pass the bids on to the auctioneer.

mod processes;

use std::io::{Read, Write};

use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Fhe, Params, PublicKey, ServerKey};
use lockstep_fhe::{Device, Stored};
use processes::Outcome;

const BIDDERS: u8 = 4;

fn server(from: &mut dyn Read, to: &mut dyn Write) -> Outcome {
    let server = Evaluator::new(&ServerKey::read_from(&mut *from)?, &Device::auto()?)?;
    let (mut highest, mut price, mut winner) = (Fhe::trivial(0u16), Fhe::trivial(0u16), Fhe::trivial(0u8));
    for bidder in 0..BIDDERS {
        let bid = server.load(&Ciphertext::<u16>::read_from(&mut *from)?)?;
        let leads = bid.gt(&highest);
        price = leads.select(&highest, price.max(&bid));
        (highest, winner) = (leads.select(&bid, &highest), leads.select(bidder, &winner));
    }
    let (winner, price) = server.compute((winner.compress(), price.compress()))?;
    Ok(winner.write_to(&mut *to).and_then(|()| price.write_to(to))?)
}

/// A bidder has only what the auctioneer published.
fn bid(published: &[u8], amount: u16, to: &mut dyn Write) -> Outcome {
    Ok(PublicKey::from_bytes(published)?.encrypt(amount)?.write_to(to)?)
}

fn auctioneer(from: &mut dyn Read, to: &mut dyn Write) -> Outcome {
    let client = ClientKey::generate(&Params::CLASSIC);
    client.server_key().write_to(&mut *to)?;
    let (published, amounts): (_, [u16; BIDDERS as usize]) =
        (client.public_key()?.to_bytes()?, [120, 480, 950, 700]);
    amounts.into_iter().try_for_each(|amount| bid(&published, amount, to))?;

    let winner: u8 = client.decrypt(&Ciphertext::read_from(&mut *from)?)?;
    let price: u16 = client.decrypt(&Ciphertext::read_from(from)?)?;
    println!("bidder {winner} wins, and pays {price}");
    assert_eq!((winner, price), (2, 700));
    Ok(())
}

fn main() -> std::process::ExitCode {
    processes::main(auctioneer, server)
}
