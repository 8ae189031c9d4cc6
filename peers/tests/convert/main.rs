//! Conversion from and to TFHE-rs, at the real parameters. Each library checks the other's cryptography.

mod crossing;
mod refusals;

use lockstep_fhe::tfhe::Params;
use tfhe::ConfigBuilder;
use tfhe::shortint::AtomicPatternParameters;
use tfhe::shortint::parameters::{
    PARAM_GPU_MULTI_BIT_GROUP_4_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128 as MULTI_BIT,
    PARAM_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128 as CLASSIC,
};

fn their_set(params: &Params) -> AtomicPatternParameters {
    if *params == Params::CLASSIC { CLASSIC.into() } else { MULTI_BIT.into() }
}

fn their_client(set: impl Into<AtomicPatternParameters>) -> tfhe::ClientKey {
    tfhe::ClientKey::generate(ConfigBuilder::with_custom_parameters(set).use_dedicated_oprf_key(false))
}
