//! TFHE: keys, arrays, lists, text and programs.

use lockstep_fhe::tfhe::dynamic::{Clear, Dynamic, Operation, Simulator, Type};
use lockstep_fhe::tfhe::text::{EncryptedText, Text};
use lockstep_fhe::tfhe::{
    Array, Ciphertext, ClientKey, EncryptedArray, Evaluator, Fhe, List, PackingKey, Params, Plan, Program,
    ProgramBuilder, PublicKey, Reduction, ServerKey, Tensor, Transcipher,
};
use lockstep_fhe::{Device, Error, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::functions;
use crate::convert::{Integers, Named, Numbers};
use crate::handle::{Held, all, held};

#[derive(FromPyObject)]
enum Key {
    Client(Held<ClientKey>),
    Public(Held<PublicKey>),
}

/// Calls a method that both keys have.
macro_rules! encrypt {
    ($key:ident.$method:ident($($argument:expr),*)) => {
        match $key {
            Key::Client(key) => key.$method($($argument),*)?.into(),
            Key::Public(key) => key.$method($($argument),*)?.into(),
        }
    };
}

/// An array with its type and its shape, or the mistake that has spoilt it.
type Described = (Held<Array>, String, Vec<usize>);

fn described(array: Array) -> Result<Described> {
    let (ty, shape) = (array.ty()?.to_string(), array.shape()?);
    Ok((array.into(), ty, shape))
}

fn all_described(arrays: Vec<Array>) -> Result<Vec<Described>> {
    arrays.into_iter().map(described).collect()
}

fn one_of<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(name)).map(|choice| choice.1).ok_or_else(
        || {
            let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            Error::Invalid(format!("there is no {what} `{name}`; use one of {}", names.join(", ")))
        },
    )
}

fn plan_named(name: &str) -> Result<Plan> {
    one_of("plan", name, &[("lean", Plan::Lean), ("shallow", Plan::Shallow)])
}

fn reduction_named(name: &str) -> Result<Reduction> {
    use Reduction::*;
    let arithmetic =
        [("add", Sum), ("mul", Product), ("min", Min), ("max", Max), ("argmin", Argmin), ("argmax", Argmax)];
    one_of("reduction", name, &[&arithmetic[..], &[("and", And), ("or", Or), ("xor", Xor)]].concat())
}

fn scalar(value: Clear) -> Result<Integers> {
    Tensor::dynamic(value.ty(), &[], &[value]).map(Integers)
}

fn tensors(values: Vec<Integers>) -> Vec<Tensor> {
    values.into_iter().map(|value| value.0).collect()
}

fn bytes(array: &Array) -> Result<Vec<Fhe<u8>>> {
    array.elements()?.into_iter().map(Fhe::into_typed).collect()
}

/// Python's `str.isspace`. Unlike Rust, it counts ASCII's four separators of files, groups, records and units.
fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\x1c'..='\x1f')
}

functions! { register;
    fn parameter_sets() -> Vec<Held<Params>> { held([Params::CLASSIC, Params::MULTI_BIT]) }
    fn describe_params(params: Held<Params>) -> (String, bool) { (params.to_string(), params.is_secure()) }
    fn generate(params: Held<Params>) -> Held<ClientKey> { ClientKey::generate(&params).into() }
    fn insecure_from_seed(params: Held<Params>, seed: u64) -> Held<ClientKey> {
        ClientKey::insecure_from_seed(&params, seed).into()
    }
    fn params_of_client(key: Held<ClientKey>) -> Held<Params> { (*key.params()).into() }
    fn params_of_server(key: Held<ServerKey>) -> Held<Params> { (*key.params()).into() }
    fn server_key(key: Held<ClientKey>) -> Held<ServerKey> { key.server_key().into() }
    fn public_key(key: Held<ClientKey>) -> Held<PublicKey> { key.public_key()?.into() }
    fn packing_key(key: Held<ClientKey>) -> Held<PackingKey> { key.packing_key()?.into() }

    fn encrypt(key: Key, value: Integers) -> Held<Ciphertext<Dynamic>> {
        let value = value.0.dynamic_values().next().ok_or(Error::Invalid("there is no value".into()))?;
        encrypt!(key.encrypt_dynamic(&value))
    }
    fn encrypt_array(key: Key, values: Integers) -> Held<EncryptedArray> { encrypt!(key.encrypt_array(&values.0)) }
    fn encrypt_list(key: Key, values: Vec<Integers>) -> Held<List> { encrypt!(key.encrypt_list(tensors(values))) }
    fn encrypt_text(key: Key, text: String, capacity: Option<usize>) -> Held<EncryptedText> {
        match capacity {
            Some(capacity) => encrypt!(key.encrypt_padded_text(&text, capacity)),
            None => encrypt!(key.encrypt_text(&text)),
        }
    }
    fn decrypt(key: Held<ClientKey>, value: Held<Ciphertext<Dynamic>>) -> Integers { scalar(key.decrypt_dynamic(&value)?)? }
    fn decrypt_array(key: Held<ClientKey>, array: Held<EncryptedArray>) -> Integers { Integers(key.decrypt_array(&array)?) }
    fn decrypt_list(key: Held<ClientKey>, list: Held<List>) -> Vec<Integers> {
        key.decrypt_list::<Vec<Tensor>>(&list)?.into_iter().map(Integers).collect()
    }
    fn decrypt_text(key: Held<ClientKey>, text: Held<EncryptedText>) -> String { key.decrypt_text(&text)? }

    fn describe_ciphertext(value: Held<Ciphertext<Dynamic>>) -> (String, [u8; 32]) { (value.ty().to_string(), value.digest()) }
    fn describe_array(array: Held<EncryptedArray>) -> (String, Vec<usize>) { (array.ty().to_string(), array.shape().into()) }
    fn array_digest(array: Held<EncryptedArray>) -> [u8; 32] { array.digest()? }
    fn list_of_array(array: Held<EncryptedArray>) -> Held<List> { array.as_list().clone().into() }
    fn describe_list(list: Held<List>) -> (usize, bool) { (list.len(), list.is_packed()) }
    fn list_types(list: Held<List>) -> Vec<String> { list.types().map(|ty| ty.to_string()).collect() }
    fn list_digest(list: Held<List>) -> [u8; 32] { list.digest()? }
    fn list_of_text(text: Held<EncryptedText>) -> Held<List> { text.as_list().clone().into() }

    fn evaluator(server_key: Held<ServerKey>, device: Held<Device>, plan: Option<String>) -> Held<Evaluator> {
        let plan = plan.map_or(Ok(server_key.params().default_plan()), |name| plan_named(&name))?;
        Evaluator::with_plan(&server_key, &device, plan)?.into()
    }
    fn load_packing_key(server: Held<Evaluator>, packing_key: Held<PackingKey>) -> () { server.load_packing_key(&packing_key)? }
    fn load(server: Held<Evaluator>, value: Held<Ciphertext<Dynamic>>) -> Described { described(server.load(&value)?.into())? }
    fn load_array(server: Held<Evaluator>, array: Held<EncryptedArray>) -> Described { described(server.load_array(&array)?)? }
    fn load_list(server: Held<Evaluator>, list: Held<List>, positions: Option<Vec<usize>>) -> Vec<Described> {
        all_described(positions.map_or_else(|| server.load_list(&list), |positions| server.load_some(&list, positions))?)?
    }
    fn load_text(server: Held<Evaluator>, text: Held<EncryptedText>) -> Held<Text> { server.load_text(&text)?.into() }
    fn evaluate(server: Held<Evaluator>, arrays: Vec<Held<Array>>) -> (usize, usize) {
        let cost = server.evaluate(all(&arrays))?;
        (cost.levels, cost.bootstraps)
    }
    /// Gives a ciphertext for each element.
    fn compute(server: Held<Evaluator>, array: Held<Array>, compress: bool) -> Vec<Held<Ciphertext<Dynamic>>> {
        let values = array.elements()?;
        held(if compress { server.compute(values.iter().map(Fhe::compress).collect::<Vec<_>>()) } else { server.compute(values) }?)
    }
    fn compute_array(server: Held<Evaluator>, array: Held<Array>, pack: bool) -> Held<EncryptedArray> {
        if pack { server.pack_array(&array) } else { server.compute(&*array) }?.into()
    }
    fn compute_text(server: Held<Evaluator>, text: Held<Text>, pack: bool) -> Held<EncryptedText> {
        if pack { EncryptedText::from_list(server.pack(&*text)?) } else { server.compute(&*text) }?.into()
    }
    fn compute_list(server: Held<Evaluator>, arrays: Vec<Held<Array>>, pack: bool) -> Held<List> {
        if pack { server.pack(all(&arrays)) } else { server.compute_list(all(&arrays)) }?.into()
    }
    fn random(server: Held<Evaluator>, seed: PyBackedBytes, dtype: Named<Type>, below: Option<Integers>, count: usize) -> Described {
        let values = match below.and_then(|below| below.0.dynamic_values().next()) {
            Some(bound) => server.random(&seed).dynamic_values_below(&bound, count)?,
            None => server.random(&seed).dynamic_values(dtype.0, count)?,
        };
        described(Array::new(dtype.0, &[count], &values))?
    }
    fn transcipher(server: Held<Evaluator>, key: Held<Array>) -> Held<Transcipher> { Transcipher::new(&server, &bytes(&key)?)?.into() }
    fn transciphered(cipher: Held<Transcipher>, dtype: Named<Type>, iv: [u8; 16], offset: u64, data: PyBackedBytes) -> Described {
        let values = cipher.decrypt_dynamic(dtype.0, &iv, offset, &data)?;
        described(Array::new(dtype.0, &[values.len()], &values))?
    }

    fn simulator(plan: String) -> Held<Simulator> { Simulator::new(plan_named(&plan)?).into() }
    fn assume(simulator: Held<Simulator>, values: Integers) -> Described { described(simulator.load_array(&values.0)?)? }
    fn count(simulator: Held<Simulator>, arrays: Vec<Held<Array>>) -> (usize, usize) {
        let cost = simulator.evaluate(all(&arrays))?;
        (cost.levels, cost.bootstraps)
    }
    fn reveal(simulator: Held<Simulator>, array: Held<Array>) -> Integers { Integers(simulator.compute_array(&array)?) }

    fn constant(values: Integers) -> Described { described(Array::from(&values.0))? }
    fn apply(operation: Named<Operation>, operands: Vec<Held<Array>>) -> Vec<Described> {
        all_described(Array::apply(operation.0, &all(&operands)))?
    }
    fn cast(array: Held<Array>, dtype: Named<Type>) -> Described { described(array.cast(dtype.0))? }
    fn reduce(array: Held<Array>, reduction: String, axis: isize) -> Described {
        described(array.reduce(reduction_named(&reduction)?, axis))?
    }
    fn accumulate(array: Held<Array>, reduction: String, axis: isize) -> Described {
        described(array.accumulate(reduction_named(&reduction)?, axis))?
    }
    fn sort(array: Held<Array>, axis: isize) -> Described { described(array.sort(axis))? }
    fn matmul(left: Held<Array>, right: Held<Array>) -> Described { described(left.matmul(&*right))? }
    fn reshape(array: Held<Array>, shape: Vec<usize>) -> Described { described(array.reshape(&shape))? }
    fn permute_axes(array: Held<Array>, axes: Vec<usize>) -> Described { described(array.permute_axes(&axes))? }
    fn take(array: Held<Array>, axis: isize, indices: Numbers<usize>) -> Described { described(array.take(axis, &indices.0))? }
    fn concatenate(arrays: Vec<Held<Array>>, axis: isize) -> Described { described(Array::concatenate(&all(&arrays), axis))? }

    fn trivial_text(text: String) -> Held<Text> { Text::trivial(&text)?.into() }
    fn text_of_bytes(array: Held<Array>) -> Held<Text> { Text::from_bytes(bytes(&array)?)?.into() }
    fn bytes_of_text(text: Held<Text>) -> Described { described(Array::new(Type::of::<u8>(), &[text.capacity()], text.bytes()))? }
    fn padded_text(text: Held<Text>, capacity: usize) -> Held<Text> { text.padded_to(capacity)?.into() }
    fn text_length(text: Held<Text>) -> Described { described(text.len().into())? }
    fn concat(text: Held<Text>, other: Held<Text>) -> Held<Text> { text.concat(&*other).into() }
    fn find(text: Held<Text>, pattern: Held<Text>) -> Vec<Described> {
        let (position, is_found) = text.find(&*pattern);
        all_described(vec![position.into(), is_found.into()])?
    }
    fn edit_text(text: Held<Text>, edit: String) -> Held<Text> {
        let edits: [(_, fn(&Text) -> Text); _] = [
            ("upper", Text::to_uppercase), ("lower", Text::to_lowercase),
            ("strip", |text| text.trim_end_matches(is_space).trim_start_matches(is_space)),
            ("lstrip", |text| text.trim_start_matches(is_space)), ("rstrip", |text| text.trim_end_matches(is_space)),
        ];
        one_of("edit", &edit, &edits)?(&text).into()
    }
    fn test_text(text: Held<Text>, test: String, pattern: Held<Text>) -> Described {
        let tests: [(_, fn(&Text, &Text) -> Fhe<bool>); _] = [
            ("eq", |a, b| a.eq(b)), ("ne", |a, b| a.ne(b)), ("lt", |a, b| a.lt(b)), ("le", |a, b| a.le(b)),
            ("gt", |a, b| a.gt(b)), ("ge", |a, b| a.ge(b)), ("eq_ignore_ascii_case", |a, b| a.eq_ignore_ascii_case(b)),
            ("startswith", |a, b| a.starts_with(b)), ("endswith", |a, b| a.ends_with(b)), ("contains", |a, b| a.contains(b)),
        ];
        described(one_of("test", &test, &tests)?(&text, &pattern).into())?
    }

    fn builder() -> Held<Mutex<ProgramBuilder>> { Mutex::new(Program::builder()).into() }
    fn input(builder: Held<Mutex<ProgramBuilder>>, dtype: Named<Type>, shape: Vec<usize>, is_clear: bool) -> Described {
        let mut builder = builder.lock();
        described(if is_clear { builder.clear_array_input(dtype.0, &shape) } else { builder.array_input(dtype.0, &shape) }?)?
    }
    fn compile(builder: Held<Mutex<ProgramBuilder>>, outputs: Vec<Held<Array>>, plan: String) -> Held<Program> {
        builder.lock().compile(all(&outputs), plan_named(&plan)?)?.into()
    }
    fn cost(program: Held<Program>) -> (usize, usize) { (program.cost().levels, program.cost().bootstraps) }
    fn input_types(program: Held<Program>) -> Vec<String> { program.inputs().iter().map(|input| input.0.to_string()).collect() }
    fn listing(program: Held<Program>) -> String { program.to_string() }
    fn simulate(program: Held<Program>, inputs: Vec<Integers>) -> Vec<Integers> {
        program.simulate::<Vec<Tensor>>(tensors(inputs))?.into_iter().map(Integers).collect()
    }
    fn run(
        server: Held<Evaluator>, program: Held<Program>, inputs: Vec<Held<Array>>, rerandomise: Option<(Held<PublicKey>, PyBackedBytes)>,
    ) -> Vec<Described> {
        all_described(match rerandomise {
            Some((key, nonce)) => server.run_rerandomised(&program, all(&inputs), &key, nonce)?,
            None => server.run(&program, all(&inputs))?,
        })?
    }
}
