//! Times Lockstep's CPU backend and a peer in turn, on the same threads, and checks both results.
//!
//! Arguments choose cases by prefix. The output is one JSON object a case, with the median of each side.
//! `--check` compares BFV's and CKKS's results with SEAL's instead.

mod bootstrap;
mod fft128;
mod integers;
mod mlp;
mod ntt;
mod refresh;
mod script;
mod seal;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Makes a case's keys, and gives the medians of Lockstep and of the peer.
type Case = fn() -> Result<[Duration; 2]>;

const TFHE_RS: &str = "TFHE-rs 1.8.2, KS32";
const SEAL: &str = "SEAL, through TenSEAL 0.3.18";
const CASES: &[(&str, &str, Case)] = &[
    ("bootstrap/latency", TFHE_RS, || bootstrap::compare(1, 1, 51)),
    ("bootstrap/throughput", TFHE_RS, || bootstrap::compare(256, 0, 5)),
    ("u64/add", TFHE_RS, integers::add),
    ("u64/mul", TFHE_RS, integers::mul),
    ("i16/div_rem", TFHE_RS, integers::div_rem),
    ("fft128/2048", "tfhe-fft 0.10.1", fft128::compare),
    ("ntt/32768", "tfhe-ntt 0.7.1", ntt::compare),
    ("ckks/M/mul", SEAL, seal::time_ckks),
    ("bfv/M/mul", SEAL, seal::time_bfv),
    ("job/mlp", "TenSEAL 0.3.18", mlp::compare),
    ("refresh/complex", "Lattigo 6.2.0, through Orion 1.0.2", refresh::compare),
];

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn ensure(right: bool, who: &str) -> Result<()> {
    if right { Ok(()) } else { Err(format!("{who} gave a wrong result").into()) }
}

/// Runs a warm-up and then `rounds` rounds, each of which times both sides on operands of its own seed.
fn medians(rounds: u64, mut round: impl FnMut(u64) -> Result<[Duration; 2]>) -> Result<[Duration; 2]> {
    let mut times =
        (1..=rounds + 1).map(|i| round(i.wrapping_mul(0x9E37_79B9_7F4A_7C15))).collect::<Result<Vec<_>>>()?;
    times.remove(0);
    Ok([0, 1].map(|side| {
        times.sort_by_key(|pair| pair[side]);
        times[times.len() / 2][side]
    }))
}

fn run(prefixes: &[String]) -> Result<()> {
    if prefixes == ["--check"] {
        return seal::cross_check();
    }
    if let Some(prefix) = prefixes.iter().find(|&prefix| !CASES.iter().any(|case| case.0.starts_with(prefix)))
    {
        let names: Vec<_> = CASES.iter().map(|case| case.0).collect();
        return Err(format!("no case starts with `{prefix}`; the cases are {}", names.join(", ")).into());
    }
    for (case, peer, compare) in CASES {
        if prefixes.is_empty() || prefixes.iter().any(|prefix| case.starts_with(prefix)) {
            let [ms, peer_ms] = compare()?.map(|time| time.as_nanos() as f64 / 1e6);
            writeln!(
                std::io::stdout(),
                "{}",
                json!({ "case": case, "ms": ms, "peer": peer, "peer_ms": peer_ms })
            )?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
