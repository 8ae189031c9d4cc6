//! A program as a file. Its reader trusts nothing in it.

use super::Program;
use super::arrays::Arrays;
use super::netlist::{Input, MAX_WIRES, Netlist, Step};
use crate::fallible::{check_room, collect};
use crate::format::sealed::Stored;
use crate::format::{Family, Head, Item, Kind, Packed, Record, Sink, Sizes, malformed};
use crate::tfhe::circuit::{Linear, Table};
use crate::tfhe::files::{read_type, type_word};
use crate::tfhe::radix::{MAX_BITS, Type};
use crate::{Error, Result};

/// The words in a linear combination, in a table, and in a bootstrap.
const LINEAR: usize = Linear::WORDS;
const STEP: usize = LINEAR + Table::WORDS;
/// The flag beside the type of a clear input.
const CLEAR: u32 = 1 << 17;
/// A bound on the bytes that the checks take for each wire.
const CHECKING_BYTES: usize = 24;

/// Each run of equal names, with its length.
fn runs(names: Vec<String>) -> String {
    const MOST: usize = 8;
    let run =
        |run: &[String]| if run.len() == 1 { run[0].clone() } else { format!("{} × {}", run.len(), run[0]) };
    let mut runs: Vec<_> = names.chunk_by(|a, b| a == b).take(MOST + 1).map(run).collect();
    runs.iter_mut().skip(MOST).for_each(|last| *last = format!("and so on: {} in all", names.len()));
    if runs.is_empty() { "none".into() } else { runs.join(", ") }
}

impl Stored for Program {
    const KIND: Kind = Kind(Family::Tfhe, Item::Program);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let Netlist { inputs, steps, outputs, digits } = &*self.netlist;
        let (counts, mut record) =
            ([inputs.len(), outputs.len(), steps.len(), digits.len()], Record::default());
        counts.iter().fold(&mut record, |record, &count| record.number(count as u64));
        let arrays = self.arrays.to_words();
        if !arrays.is_empty() {
            record.number(arrays.len() as u64);
        }
        sink.start(&[0; 32], &record, body_bytes(counts) + 4 * arrays.len() as u64)?;
        let inputs = inputs.iter().map(|input| type_word(input.ty) | if input.is_clear { CLEAR } else { 0 });
        inputs.chain(outputs.iter().copied().map(type_word)).try_for_each(|word| sink.words(&[word]))?;
        steps.iter().try_for_each(|step| {
            sink.words(&step.input.to_words()).and_then(|()| sink.words(&step.table.to_words()))
        })?;
        digits.iter().try_for_each(|digit| sink.words(&digit.to_words()))?;
        sink.words(&arrays)
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let names =
            ["number of inputs", "number of outputs", "number of steps", "number of digits of outputs"];
        let [inputs, outputs, steps, digits] = names.map(|name| head.fields.number(name, MAX_WIRES));
        let counts = [inputs?, outputs?, steps?, digits?];
        // A program without arrays has no field for them.
        let shapes =
            if head.fields.is_empty() { 0 } else { head.fields.number("size of the shapes", MAX_WIRES)? };
        let body = body_bytes(counts) + 4 * shapes as u64;
        // The lists are copied once, and an input of one word may have hundreds of wires.
        let wires = MAX_WIRES.min(counts[0] * MAX_BITS / 2 + counts[2]);
        let sizes =
            Sizes { body, expansion: 4 * body + 16 * shapes as u64 + (CHECKING_BYTES * wires) as u64 };
        let words: Vec<u32> = head.body(sizes, |body| body.words(sizes.body as usize / 4))?;
        check_room::<u8>(sizes.expansion as usize)?;
        let (words, shapes) = words.split_at(words.len() - shapes);
        let netlist = netlist(counts, words)?;
        let input_types: Vec<_> = netlist.inputs.iter().map(|input| input.ty).collect();
        let arrays = Arrays::from_words(shapes, [&input_types, &netlist.outputs])?;
        let program = Self::new(netlist, arrays).map_err(|error| Error::Format(error.to_string()))?;
        let input = |input: &Input| format!("{}{}", if input.is_clear { "clear " } else { "" }, input.ty);
        let mut facts = vec![
            ("inputs", runs(program.netlist.inputs.iter().map(input).collect())),
            ("outputs", runs(program.netlist.outputs.iter().map(Type::to_string).collect())),
            ("levels", program.cost.levels.to_string()),
            ("bootstraps", program.cost.bootstraps.to_string()),
        ];
        for (name, spans) in
            [("input arrays", &program.arrays.inputs), ("output arrays", &program.arrays.outputs)]
        {
            let forms: Vec<_> = spans.iter().map(|span| span.form.to_string()).collect();
            facts.extend((!forms.is_empty()).then(|| (name, runs(forms))));
        }
        Ok(Packed::new(sizes, facts, move || Ok(program)))
    }
}

fn body_bytes([inputs, outputs, steps, digits]: [usize; 4]) -> u64 {
    4 * (inputs + outputs + STEP * steps + LINEAR * digits) as u64
}

fn netlist([inputs, outputs, steps, _]: [usize; 4], words: &[u32]) -> Result<Netlist> {
    let (inputs, rest) = words.split_at(inputs);
    let (outputs, rest) = rest.split_at(outputs);
    let (steps, digits) = rest.split_at(STEP * steps);
    let linear = |words: &[u32]| {
        Linear::from_words(words).map_or_else(|| malformed("a sum has a term after its last"), Ok)
    };
    let input = |&word: &u32| Ok(Input { ty: read_type(word & !CLEAR)?, is_clear: word & CLEAR != 0 });
    let mut checked = collect(steps.len() / STEP, [])?;
    for words in steps.chunks(STEP) {
        let Some(table) = Table::from_words(&words[LINEAR..]) else {
            return malformed("a table's sample is neither 0 nor 1");
        };
        checked.push(Step { input: linear(&words[..LINEAR])?, table });
    }
    Ok(Netlist {
        inputs: inputs.iter().map(input).collect::<Result<_>>()?,
        steps: checked,
        outputs: outputs.iter().copied().map(read_type).collect::<Result<_>>()?,
        digits: digits.chunks(LINEAR).map(linear).collect::<Result<_>>()?,
    })
}
