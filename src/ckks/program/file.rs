//! Programs, specs and their keys as files. The readers trust nothing in them.

use std::sync::Arc;

use zeroize::Zeroizing;

use super::client::{Port, Spec};
use super::packing::{MAX_BITS, Packing};
use super::split::Tail;
use super::step::{Frame, Report, Step, Work, channels};
use super::{ClientSpec, Compiled, Output, Program, ProgramKey};
use crate::ckks::graph::{Graph, MAX_ELEMENTS, checked_size, invalid, printable};
use crate::ckks::{ClientKey, Params, Rotation};
use crate::format::{
    Facts, Family, Fields, Head, Item, Kind, Packed, Record, Sink, Sizes, malformed, refuse_insecure, sealed,
};
use crate::rlwe::files::{describe, params_in};
use crate::shape::MAX_AXES;
use crate::{Error, Result, Stored};

const MAX_STEPS: usize = 1 << 18;
const MAX_ROTATIONS: usize = 256;
const MAX_COEFFICIENTS: usize = 1 << 12;
const MAX_OUTPUTS: usize = 1024;
/// The most bytes in a spec, and in a program.
const MAX_SPEC: usize = 1 << 28;
const MAX_PROGRAM: usize = (1 << 31) - 1;
/// Reading copies a body's numbers, and its smallest nodes and steps take this many times their bytes.
const EXPANSION: u64 = 4;

fn write_place(record: &mut Record, frame: &Frame, packing: &Packing) {
    packing
        .0
        .iter()
        .fold(record.reals(&frame.centres).reals(&frame.scales), |record, bits| record.sizes(bits));
}

/// The frame and the packing of a tensor.
fn read_place(fields: &mut Fields, shape: &[usize]) -> Result<(Frame, Packing)> {
    let frame = Frame { centres: fields.reals(MAX_ELEMENTS)?, scales: fields.reals(MAX_ELEMENTS)? };
    let packing =
        Packing(shape.iter().map(|_| fields.sizes("bits of an index", MAX_BITS)).collect::<Result<_>>()?);
    let fits = |numbers: &[f64]| {
        [1, channels(shape).0].contains(&numbers.len()) && numbers.iter().all(|x| x.is_finite())
    };
    if checked_size(shape)? == 0
        || !fits(&frame.centres)
        || !fits(&frame.scales)
        || frame.scales.iter().any(|&scale| scale <= 0.0)
    {
        return malformed("a tensor is empty, or its range does not fit it");
    }
    packing.check(shape).map(|()| (frame, packing))
}

fn read_port(fields: &mut Fields) -> Result<Port> {
    let shape = fields.sizes("axes", MAX_AXES)?;
    if shape.first() != Some(&1) {
        return malformed("an input or a result has no batch");
    }
    read_place(fields, &shape).map(|(frame, packing)| Port { shape, frame, packing })
}

fn spec_record(spec: &Spec) -> Record {
    let mut record = describe(&spec.params);
    let slots = spec.params.slots() as isize;
    let rotations =
        spec.rotations.iter().flat_map(|rotation| [rotation.step.rem_euclid(slots) as usize, rotation.depth]);
    record.sizes(&rotations.collect::<Vec<_>>());
    record.number(spec.batch as u64).number(spec.is_bounded.into());
    for port in [&spec.input, &spec.result] {
        write_place(record.sizes(&port.shape), &port.frame, &port.packing);
    }
    spec.tail.graph.write(record.number(spec.tail.inputs as u64));
    record.number(spec.tail.outputs.len() as u64);
    for (node, output) in &spec.tail.outputs {
        record
            .number(*node as u64)
            .text(&output.name)
            .number(output.is_integer.into())
            .number(output.labels.len() as u64);
        output.labels.iter().fold(&mut record, |record, label| record.text(label));
    }
    record
}

fn read_tail(fields: &mut Fields) -> Result<Tail> {
    let inputs = fields.number("number of parts of a result", MAX_OUTPUTS)?;
    let graph = Graph::read(fields, inputs)?;
    let mut outputs = Vec::new();
    for _ in 0..fields.number("number of outputs", MAX_OUTPUTS)? {
        let node = fields.number("node of an output", usize::MAX)?;
        let (name, is_integer) =
            (printable(&fields.text()?), fields.number("flag for whole numbers", 1)? == 1);
        let labels = (0..fields.number("number of labels", MAX_ELEMENTS)?)
            .map(|_| fields.text())
            .collect::<Result<_>>()?;
        if node >= graph.len() || graph.constant_of(node).is_some() {
            return malformed("an output is no node of the client's graph");
        }
        outputs.push((node, Output::new(name, is_integer, labels)));
    }
    Ok(Tail { graph, inputs, outputs })
}

fn read_spec(fields: &mut Fields) -> Result<Spec> {
    let params: Params = params_in(fields)?;
    let numbers = fields.sizes("numbers of rotations", 2 * MAX_ROTATIONS)?;
    let (batch, is_bounded) =
        (fields.number("batch", params.slots() / 2)?, fields.number("flag for polynomials", 1)? == 1);
    let (input, result, tail) = (read_port(fields)?, read_port(fields)?, read_tail(fields)?);
    let (pairs, []) = numbers.as_chunks() else { return malformed("a rotation has no depth") };
    let widest = input.packing.span().max(result.packing.span());
    if !batch.is_power_of_two()
        || (batch > 1 && batch * widest > params.slots())
        || pairs.iter().any(|&[step, depth]| step >= params.slots() || depth > params.depth())
        || result.shape != [1, tail.width()]
        || tail.outputs.is_empty()
    {
        return malformed("the spec's batch, rotations or outputs do not fit its parameters and its result");
    }
    let rotations = pairs.iter().map(|&[step, depth]| Rotation::new(step as isize, depth)).collect();
    Ok(Spec { params, rotations, batch, input, result, is_bounded, tail })
}

impl ClientSpec {
    fn new(spec: Spec) -> Self {
        Self { digest: blake3::hash(spec_record(&spec).as_bytes()).into(), spec: Arc::new(spec) }
    }

    fn facts(&self) -> Facts {
        let outputs: Vec<_> = self.outputs().into_iter().map(|output| output.name).collect();
        vec![
            ("input", format!("{:?}", self.input_shape())),
            ("outputs", outputs.join(", ")),
            ("batch", self.batch().to_string()),
            ("slots", self.params().slots().to_string()),
            ("server key", self.server_key_size().file_bytes.to_string()),
        ]
    }
}

fn program_record(Compiled { graph, steps, spec, .. }: &Compiled) -> Record {
    let mut record = spec_record(&spec.spec);
    graph.write(&mut record);
    record.number(steps.len() as u64);
    for Step { work, inputs, node, frame, packing, level, is_refreshed, report } in steps {
        let (number, coefficients) = match work {
            Work::Input => (0, &[][..]),
            Work::Linear => (1, &[][..]),
            Work::Series(coefficients) => (2, &coefficients[..]),
            Work::Product => (3, &[][..]),
        };
        record.number(number).reals(coefficients).sizes(inputs).number(*node as u64);
        write_place(&mut record, frame, packing);
        record
            .sizes(&[*level, (*is_refreshed).into(), report.diagonals, report.rotations])
            .reals(&[report.error]);
    }
    record
}

fn read_step(fields: &mut Fields, graph: &Graph) -> Result<Step> {
    let work = match (fields.number("kind of step", 3)?, fields.reals(MAX_COEFFICIENTS)?) {
        (2, coefficients) if coefficients.len() > 1 && coefficients.iter().all(|c| c.is_finite()) => {
            Work::Series(coefficients)
        }
        (0, none) if none.is_empty() => Work::Input,
        (1, none) if none.is_empty() => Work::Linear,
        (3, none) if none.is_empty() => Work::Product,
        _ => return malformed("a step has the wrong coefficients for its kind"),
    };
    let (inputs, node) =
        (fields.sizes("inputs of a step", MAX_STEPS)?, fields.number("node of a step", graph.len() - 1)?);
    let (frame, packing) = read_place(fields, &graph[node].shape)?;
    let (
        &[level @ ..64, is_refreshed @ ..2, diagonals @ ..=MAX_ELEMENTS, rotations @ ..=MAX_ELEMENTS],
        &[error],
    ) = (&fields.sizes("numbers of a step", 4)?[..], &fields.reals(1)?[..])
    else {
        return malformed("a step's level or its report is out of range");
    };
    Ok(Step {
        work,
        inputs,
        node,
        frame,
        packing,
        level,
        is_refreshed: is_refreshed == 1,
        report: Report { diagonals, rotations, error },
    })
}

/// Whether a step can be run after those before it.
fn is_sound(graph: &Graph, earlier: &[Step], step: &Step, params: &Params) -> bool {
    let Some(inputs) = step.inputs.iter().map(|&input| earlier.get(input)).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let level_of = |input: &Step| if input.is_refreshed { params.depth() } else { input.level };
    let is_alike =
        |input: &&Step| graph[input.node].shape == graph[step.node].shape && input.packing == step.packing;
    let is_source = |id| inputs.iter().any(|input| input.node == id);
    let fits = match step.work {
        Work::Input => earlier.is_empty() && step.node == 0 && !step.is_refreshed,
        Work::Linear => {
            !inputs.is_empty()
                && inputs.windows(2).all(|pair| pair[0].node < pair[1].node)
                && graph.region(&[step.node], is_source).into_iter().all(|id| graph.is_linear(id))
        }
        Work::Series(_) => inputs.len() == 1 && inputs.iter().all(is_alike),
        Work::Product => inputs.len() == 2 && inputs.iter().all(is_alike),
    };
    fits && graph.constant_of(step.node).is_none()
        && step.level <= params.depth()
        && inputs.iter().all(|input| level_of(input) >= step.level + step.depth())
        && (!step.is_refreshed || params.bootstrapping().is_some())
}

impl Program {
    /// Nothing becomes a program without these checks, wherever it came from.
    pub(super) fn new(graph: Graph, steps: Vec<Step>, spec: Spec) -> Result<Self> {
        for (name, count, most) in [
            ("outputs", spec.tail.outputs.len().max(spec.tail.inputs), MAX_OUTPUTS),
            ("rotation keys", spec.rotations.len(), MAX_ROTATIONS),
            ("steps", steps.len(), MAX_STEPS),
        ] {
            if count > most {
                return invalid(format!("the program has {count} {name}, past the limit of {most}"));
            }
        }
        if let Some(index) =
            (0..steps.len()).find(|&index| !is_sound(&graph, &steps[..index], &steps[index], &spec.params))
        {
            return invalid(format!(
                "step {index} of the program does not fit its inputs, its graph or its parameters"
            ));
        }
        let is_port = |step: Option<&Step>, port: &Port| {
            step.is_some_and(|step| {
                (&graph[step.node].shape, &step.frame, &step.packing)
                    == (&port.shape, &port.frame, &port.packing)
            })
        };
        if !is_port(steps.first(), &spec.input)
            || !is_port(steps.last().filter(|step| step.work == Work::Linear), &spec.result)
            || steps
                .iter()
                .any(|step| spec.batch > 1 && step.packing.span() * spec.batch > spec.params.slots())
        {
            return invalid("the program's steps do not fit its spec");
        }
        let mut compiled = Compiled { graph, steps, spec: ClientSpec::new(spec), digest: [0; 32] };
        compiled.digest = blake3::hash(program_record(&compiled).as_bytes()).into();
        Ok(Self(Arc::new(compiled)))
    }
}

/// Writes an item whose description is only the lengths of its body's parts, each of which may have `most` bytes.
fn write_body(sink: &mut Sink<'_>, id: &[u8; 32], most: usize, parts: &[&[u8]]) -> Result<()> {
    if let Some(part) = parts.iter().find(|part| part.len() > most) {
        return invalid(format!("it takes {} bytes, but a file of its kind may have {most}", part.len()));
    }
    let lengths = parts.iter().map(|part| part.len() as u64);
    let mut description = Record::default();
    lengths.clone().fold(&mut description, Record::number);
    sink.start(id, &description, lengths.sum())?;
    parts.iter().try_for_each(|part| sink.words(part))
}

/// Reads all of some bytes as fields.
fn parse<T>(bytes: Vec<u8>, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
    let mut fields = Fields::new(bytes);
    match read(&mut fields) {
        Ok(_) if !fields.is_empty() => malformed("the body has a field too many"),
        Err(Error::Invalid(cause)) => malformed(cause),
        outcome => outcome,
    }
}

fn read_body<T>(
    mut head: Head<'_>,
    most: usize,
    read: impl FnOnce(&mut Fields) -> Result<T>,
) -> Result<(T, Sizes)> {
    let length = head.fields.number("length of the body", most)?;
    let sizes = Sizes { body: length as u64, expansion: EXPANSION * length as u64 };
    let bytes = head.body(sizes, |body| body.words(length))?;
    crate::fallible::check_room::<[u8; EXPANSION as usize]>(length)?;
    Ok((parse(bytes, read)?, sizes))
}

impl sealed::Stored for ClientSpec {
    const KIND: Kind = Kind(Family::Ckks, Item::Spec);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        refuse_insecure(self.params().is_secure())?;
        write_body(sink, &[0; 32], MAX_SPEC, &[spec_record(&self.spec).as_bytes()])
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        let (spec, sizes) = read_body(head, MAX_SPEC, |fields| read_spec(fields).map(Self::new))?;
        refuse_insecure(spec.params().is_secure())?;
        Ok(Packed::new(sizes, spec.facts(), move || Ok(spec)))
    }
}

impl sealed::Stored for Program {
    const KIND: Kind = Kind(Family::Ckks, Item::Program);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        write_body(sink, &[0; 32], MAX_PROGRAM, &[program_record(&self.0).as_bytes()])
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        let (program, sizes) = read_body(head, MAX_PROGRAM, |fields| {
            let (spec, graph) = (read_spec(fields)?, Graph::read(fields, 1)?);
            let steps = (0..fields.number("number of steps", MAX_STEPS)?)
                .map(|_| read_step(fields, &graph))
                .collect::<Result<_>>()?;
            Self::new(graph, steps, spec)
        })?;
        let facts =
            [program.client_spec().facts(), vec![("bootstraps", program.bootstraps().to_string())]].concat();
        Ok(Packed::new(sizes, facts, move || Ok(program)))
    }
}

/// Its body is the spec's, and then the whole file of the client key.
impl sealed::Stored for ProgramKey {
    const KIND: Kind = Kind(Family::Ckks, Item::ProgramKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let (record, key) = (spec_record(&self.spec.spec), Zeroizing::new(self.key.to_bytes()?));
        write_body(sink, &self.key.id()?, MAX_SPEC, &[record.as_bytes(), &key])
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let lengths = [
            head.fields.number("length of the spec", MAX_SPEC)?,
            head.fields.number("length of the key", 1 << 20)?,
        ];
        // The secret grows to a word in each of up to 64 primes, beside the tables of their NTTs.
        let sizes = Sizes {
            body: (lengths[0] + lengths[1]) as u64,
            expansion: EXPANSION * lengths[0] as u64 + 64 * 40 * lengths[1] as u64,
        };
        let (id, mut key) = (head.id, Zeroizing::new(vec![0u8; lengths[1]]));
        let spec = head
            .body(sizes, |body| body.words(lengths[0]).and_then(|spec| body.fill(&mut key).map(|()| spec)))?;
        let (spec, key) =
            (parse(spec, |fields| read_spec(fields).map(ClientSpec::new))?, ClientKey::from_bytes(&key)?);
        if describe(key.params()).as_bytes() != describe(spec.params()).as_bytes() || key.id()? != id {
            return malformed("the secret key does not belong with its spec");
        }
        Ok(Packed::new(sizes, spec.facts(), move || Ok(Self { spec, key })))
    }
}
