//! A client reads one entry of a server's table, and the server does not learn which, in BFV.

use lockstep_fhe::Device;
use lockstep_fhe::bfv::{ClientKey, Evaluator, Params};

fn main() -> lockstep_fhe::Result<()> {
    let table: Vec<u64> = (0..4000).map(|i| (i * i + 7) % 65537).collect();
    let client = ClientKey::generate(&Params::builder().depth(1).slots(table.len()).build()?);
    let server = Evaluator::new(
        &client.server_key_with_rotations(&client.params().rotations_for_sums()),
        &Device::auto()?,
    )?;

    // The query is 1 in the wanted slot, and 0 in every other.
    let index = 1234;
    let query: Vec<u64> = (0..table.len()).map(|i| u64::from(i == index)).collect();
    let answer = server.compute(server.load(&client.encrypt(&query)?)?.dot(&table))?;

    let found = client.decrypt::<u64>(&answer)?[0];
    println!("entry {index} is {found}, with {} bits of noise budget left", client.noise_budget(&answer)?);
    assert_eq!(found, table[index]);
    Ok(())
}
