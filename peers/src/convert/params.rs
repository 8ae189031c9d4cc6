//! The sets of TFHE-rs that match Lockstep's, and how others differ from them.

use lockstep_fhe::tfhe::Params;
use lockstep_fhe::{Error, Result};
use tfhe::shortint::parameters::{
    ModulusSwitchType, PARAM_GPU_MULTI_BIT_GROUP_4_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128,
    PARAM_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128,
};
use tfhe::shortint::{PBSOrder, PBSParameters};

/// A parameter's name, and its value in words.
pub type Fact = (&'static str, String);

pub const PLAIN_SWITCH: &str = "plain";
pub const DRIFT_SWITCH: &str = "the drift technique";
pub const CENTRED_SWITCH: &str = "centred mean";

const ADVICE: &str = "`Params::CLASSIC` takes PARAM_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128, and \
    `Params::MULTI_BIT` takes PARAM_GPU_MULTI_BIT_GROUP_4_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128; data under any \
    other set must be decrypted and encrypted again";

/// One of the two sets, as TFHE-rs describes it.
#[derive(Clone, Copy)]
pub struct Published(pub PBSParameters);

impl Published {
    pub fn matching(params: &Params) -> Result<Self> {
        if *params == Params::CLASSIC {
            Ok(Self(PARAM_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128.into()))
        } else if *params == Params::MULTI_BIT {
            Ok(Self(PARAM_GPU_MULTI_BIT_GROUP_4_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128.into()))
        } else {
            Err(Error::Invalid(format!("TFHE-rs has no set like `{params}`. {ADVICE}")))
        }
    }

    /// Refuses `what`, with every difference, unless all its facts are among this set's.
    pub fn require(&self, what: &str, found: &[Fact]) -> Result<()> {
        let wanted = facts(&self.0);
        let difference = |(name, value): &Fact| {
            let right = wanted.iter().find(|fact| fact.0 == *name).map_or("absent", |fact| &fact.1);
            (value != right).then(|| format!("its {name} is {value}, not {right}"))
        };
        let differences: Vec<_> = found.iter().filter_map(difference).collect();
        if differences.is_empty() { Ok(()) } else { Err(other_parameters(what, &differences.join("; "))) }
    }
}

fn other_parameters(what: &str, cause: &str) -> Error {
    Error::Invalid(format!("the {what} has other parameters than the key set: {cause}. {ADVICE}"))
}

pub fn ks32(what: &str) -> Error {
    other_parameters(what, "it is of a KS32 set")
}

/// Every parameter, but for the estimate of failure and the choice of deterministic execution: no key depends on those.
pub fn facts(set: &PBSParameters) -> Vec<Fact> {
    let (group, switch) = match set {
        PBSParameters::MultiBitPBS(set) => (set.grouping_factor.0.to_string(), PLAIN_SWITCH),
        PBSParameters::PBS(set) => match set.modulus_switch_noise_reduction_params {
            ModulusSwitchType::Standard => ("none".into(), PLAIN_SWITCH),
            ModulusSwitchType::DriftTechniqueNoiseReduction(_) => ("none".into(), DRIFT_SWITCH),
            ModulusSwitchType::CenteredMeanNoiseReduction => ("none".into(), CENTRED_SWITCH),
        },
    };
    vec![
        ("grouping factor", group),
        ("modulus switch", switch.into()),
        ("LWE dimension", set.lwe_dimension().0.to_string()),
        ("GLWE dimension", set.glwe_dimension().0.to_string()),
        ("polynomial size", set.polynomial_size().0.to_string()),
        ("LWE noise", format!("{:?}", set.lwe_noise_distribution())),
        ("GLWE noise", format!("{:?}", set.glwe_noise_distribution())),
        ("bootstrap base log", set.pbs_base_log().0.to_string()),
        ("bootstrap level count", set.pbs_level().0.to_string()),
        ("keyswitch base log", set.ks_base_log().0.to_string()),
        ("keyswitch level count", set.ks_level().0.to_string()),
        ("message modulus", set.message_modulus().0.to_string()),
        ("carry modulus", set.carry_modulus().0.to_string()),
        ("noise limit", set.max_noise_level().get().to_string()),
        ("ciphertext modulus", set.ciphertext_modulus().to_string()),
        ("block size", (set.encryption_lwe_dimension().0 + 1).to_string()),
        ("key order", format!("{:?}", PBSOrder::from(set.encryption_key_choice()))),
    ]
}
