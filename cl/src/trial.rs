//! No program computes for a user until it has given the CPU's answer on some samples.
//!
//! A kernel here is one of the backend's operations, and may launch several programs. An untested program's launch is
//! refused, the program is put on trial, and the call is repeated. So a call must not overwrite its inputs before it has
//! asked for every program that it needs. If a vendor's program does not build, launch or pass, the device steps down to the
//! portable one.

use lockstep_reference::samples::{Case, Family};
use lockstep_reference::tfhe::Kind;
use lockstep_reference::{About, Fault, OnTrial, Result, packing};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cache::Entry;
use crate::programs::Program;
use crate::{OpenCl, hopper};

/// Which programs each kernel may launch.
#[derive(Default)]
pub(crate) struct Admissions {
    admitted: FxHashSet<(&'static str, Program)>,
    /// The programs that have given a wrong answer. They get no second trial, which a flaky one might pass.
    rejected: FxHashMap<(&'static str, Program), Fault>,
    /// The kernel whose call is being made for a user. Without one, every launch is allowed.
    kernel: Option<&'static str>,
    /// The program that was refused last.
    refused: Option<Program>,
    /// The program that is on trial, and whether its samples have launched it yet.
    trial: Option<(Program, bool)>,
}

/// How far a call got.
enum Attempt<T> {
    Done(T),
    Refused(Program),
}

impl Admissions {
    /// Refuses a program that has not passed for the current kernel. During a trial, it only notes the launch.
    pub fn ask(&mut self, program: Program) -> Result<()> {
        match (&mut self.trial, self.kernel) {
            (Some((tried, launched)), _) => *launched |= *tried == program,
            (None, Some(kernel)) if !self.admitted.contains(&(kernel, program)) => {
                self.refused = Some(program);
                return Err(Fault::Device(format!("the program {program:?} has not been tested")));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the calls that are being made are a trial's.
    pub fn on_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// Whether this program is the one on trial.
    pub fn is_trying(&self, program: Program) -> bool {
        self.trial.is_some_and(|trial| trial.0 == program)
    }

    /// Forgets every admission, because the programs are about to be built differently.
    pub fn clear(&mut self) {
        self.admitted.clear();
        self.rejected.clear();
    }
}

/// Cases that make a kernel of this family launch the program.
fn cases(family: Family, program: Program, units: usize) -> Vec<Case> {
    let mut cases = family.known_cases();
    if let Some(kind) = program.kind() {
        cases.retain(|case| case.shape.kind == kind);
    }
    match program {
        Program::Rns(log_size, _) => cases.iter_mut().for_each(|case| case.size = 1 << log_size),
        // With a ciphertext on every compute unit, bundles are made beside the chains. With 12 steps, the ring is reused.
        Program::Staged(kind, _) => cases.push(Case::with_key(kind, 48, units)),
        // With 8 steps for one ciphertext, a launch both makes bundles and uses some.
        Program::Rotation(kind @ Kind::MultiBit, _) => cases.push(Case::with_key(kind, 32, 1)),
        // Only the real size takes more than one band.
        Program::Keyswitch(_) if family == Family::Packing => {
            cases.push(Case::with_size(packing::MAX_SIZE, 3))
        }
        _ => {}
    }
    cases
}

impl OpenCl {
    /// Does some work for a kernel, after testing each program that it launches.
    pub(crate) fn with_tested_programs<T>(
        &self,
        kernel: About,
        mut work: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let _turn = self.turn()?;
        if !self.options.trials || self.queue()?.admissions.on_trial() {
            return work();
        }
        let mut attempt = || {
            self.queue()?.admissions.kernel = Some(kernel.name);
            let outcome = work();
            let admissions = &mut self.queue()?.admissions;
            admissions.kernel = None;
            admissions
                .refused
                .take()
                .map_or(outcome.map(Attempt::Done), |program| Ok(Attempt::Refused(program)))
        };
        let mut outcome = attempt()?;
        loop {
            let program = match outcome {
                Attempt::Done(done) => return Ok(done),
                Attempt::Refused(program) => program,
            };
            // The host waits before and after a program's first use, so any fault in between is that program's.
            self.queue()?.finish()?;
            let faults = self.queue()?.faults();
            let first_use = (self.admit(kernel, program))
                .and_then(|()| attempt())
                .and_then(|outcome| self.queue()?.finish().map(|()| outcome));
            outcome = match first_use {
                Err(fault @ Fault::Device(_)) if self.queue()?.step_down(program, &fault) => {
                    self.queue()?.forgive_since(faults);
                    attempt()?
                }
                other => other?,
            };
        }
    }

    /// Admits a program if it has passed before, or passes now.
    fn admit(&self, kernel: About, program: Program) -> Result<()> {
        if let Some(fault) = self.queue()?.admissions.rejected.get(&(kernel.name, program)) {
            return Err(fault.clone());
        }
        let record = self.pass_record(kernel, program)?;
        if record.as_ref().and_then(Entry::load).is_none() {
            self.try_program(kernel, program)?;
            // After a stall the answers were the rescue's, which say nothing about a later run of this program.
            let rescued = matches!(program, Program::Staged(Kind::MultiBit, _))
                && hopper::has_stalled(&mut *self.queue()?)?;
            record.filter(|_| !rescued).inspect(|record| record.store(&[]));
        }
        self.queue()?.admissions.admitted.insert((kernel.name, program));
        Ok(())
    }

    /// The file that says that this very binary has passed, with this version of the host's code.
    fn pass_record(&self, kernel: About, program: Program) -> Result<Option<Entry>> {
        let queue = &mut *self.queue()?;
        let binary = queue.compiler.binary(program, queue.tuning.target)?;
        Ok(binary.and_then(|binary| {
            let inputs = [&binary.to_hex(), kernel.name, kernel.known_answer, env!("CARGO_PKG_VERSION")];
            queue.compiler.entry("pass", &inputs)
        }))
    }

    fn try_program(&self, kernel: About, program: Program) -> Result<()> {
        let usual = {
            let queue = &mut *self.queue()?;
            queue.admissions.trial = Some((program, false));
            std::mem::replace(&mut queue.tuning.variant, program.variant())
        };
        let compared = cases(kernel.family, program, self.device.units)
            .iter()
            .try_for_each(|case| self.compare(kernel, program, case));
        let queue = &mut *self.queue()?;
        queue.tuning.variant = usual;
        let was_tried = queue.admissions.trial.take() == Some((program, true));
        compared?;
        if was_tried {
            return Ok(());
        }
        Err(Fault::Device(format!("no sample of `{}` tests the program {program:?}", kernel.name)))
    }

    /// Runs a case on the CPU and on the device, and rejects the program if they differ.
    fn compare(&self, kernel: About, program: Program, case: &Case) -> Result<()> {
        let [expected, found] = [self.host()? as _, &OnTrial(self) as _]
            .map(|backend| kernel.results(case, backend, kernel.family.load(case, backend)?.as_ref()));
        let Some(difference) = found?.difference(&expected?) else { return Ok(()) };
        let fault = Fault::Device(format!(
            "{} gave a wrong answer to a test of `{}`, so it will not be used for that: {difference}",
            self.device.name, kernel.name
        ));
        self.queue()?.admissions.rejected.insert((kernel.name, program), fault.clone());
        Err(fault)
    }
}
