//! The attributes that each operator may have. Any other could change what a node means, so it is refused rather than ignored.

use super::proto::NodeProto;
use crate::ckks::graph::printable;

/// A type of attribute, with its number in `AttributeProto.AttributeType`.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Float = 1,
    Int = 2,
    Text = 3,
    Tensor = 4,
    Floats = 6,
    Ints = 7,
    Texts = 8,
}

use Kind::{Float, Floats, Int, Ints, Tensor, Text, Texts};

type Attributes = &'static [(&'static str, Kind)];

/// Those that convolutions and pools share.
const WINDOW: Attributes =
    &[("auto_pad", Text), ("dilations", Ints), ("kernel_shape", Ints), ("pads", Ints), ("strides", Ints)];

/// An operator's attributes that the importer follows, or that have no effect on the results which it gives.
fn known(operator: &str) -> Attributes {
    match operator {
        "ArgMax" | "ArgMin" => &[("axis", Int), ("keepdims", Int), ("select_last_index", Int)],
        "AveragePool" => &[("ceil_mode", Int), ("count_include_pad", Int)],
        "BatchNormalization" => &[("epsilon", Float), ("momentum", Float), ("training_mode", Int)],
        "Binarizer" => &[("threshold", Float)],
        "Cast" | "CastLike" => &[("round_mode", Text), ("saturate", Int), ("to", Int)],
        "Concat" | "Flatten" | "Gather" | "LogSoftmax" | "Softmax" => &[("axis", Int)],
        "Constant" | "ConstantOfShape" => &[
            ("value", Tensor),
            ("value_float", Float),
            ("value_floats", Floats),
            ("value_int", Int),
            ("value_ints", Ints),
        ],
        "Conv" => &[("group", Int)],
        "Dropout" => &[("ratio", Float), ("seed", Int)],
        "Elu" | "LeakyRelu" | "Swish" => &[("alpha", Float)],
        "Gelu" => &[("approximate", Text)],
        "Gemm" => &[("alpha", Float), ("beta", Float), ("transA", Int), ("transB", Int)],
        "HardSigmoid" => &[("alpha", Float), ("beta", Float)],
        "Imputer" => &[
            ("imputed_value_floats", Floats),
            ("imputed_value_int64s", Ints),
            ("replaced_value_float", Float),
            ("replaced_value_int64", Int),
        ],
        "LayerNormalization" => &[("axis", Int), ("epsilon", Float), ("stash_type", Int)],
        "LinearClassifier" => &[
            ("classlabels_ints", Ints),
            ("classlabels_strings", Texts),
            ("coefficients", Floats),
            ("intercepts", Floats),
            ("multi_class", Int),
            ("post_transform", Text),
        ],
        "LinearRegressor" => {
            &[("coefficients", Floats), ("intercepts", Floats), ("post_transform", Text), ("targets", Int)]
        }
        "MaxPool" => &[("ceil_mode", Int), ("storage_order", Int)],
        "Mod" => &[("fmod", Int)],
        "Normalizer" => &[("norm", Text)],
        "Pad" => &[("mode", Text)],
        "Range" => &[("stash_type", Int)],
        "Reshape" => &[("allowzero", Int)],
        "Scaler" => &[("offset", Floats), ("scale", Floats)],
        "Selu" => &[("alpha", Float), ("gamma", Float)],
        "Shape" => &[("end", Int), ("start", Int)],
        "Split" => &[("axis", Int), ("num_outputs", Int), ("split", Ints)],
        "Squeeze" | "Unsqueeze" => &[("axes", Ints)],
        "Transpose" => &[("perm", Ints)],
        "ZipMap" => &[("classlabels_int64s", Ints), ("classlabels_strings", Texts)],
        _ if operator.starts_with("Reduce") => {
            &[("axes", Ints), ("keepdims", Int), ("noop_with_empty_axes", Int)]
        }
        _ => &[],
    }
}

/// What is wrong with a node's attributes, if anything is.
pub(super) fn fault(node: &NodeProto) -> Option<String> {
    let has_window = ["AveragePool", "Conv", "MaxPool"].contains(&node.op_type.as_str());
    let allowed = [known(&node.op_type), if has_window { WINDOW } else { &[] }].concat();
    node.attribute.iter().find_map(|attribute| {
        let name = printable(&attribute.name);
        match allowed.iter().find(|(own, _)| *own == attribute.name) {
            Some(&(_, kind)) if kind as i32 == attribute.r#type => None,
            Some((_, kind)) => Some(format!("its attribute `{name}` must have the type {kind:?}")),
            None => Some(format!("its attribute `{name}` is not supported")),
        }
    })
}
