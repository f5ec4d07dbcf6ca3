//! A failure as a folder that can be handed over. `docs/fuzzing.md` lists what is in it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use miette::GraphicalTheme;
use serde::Serialize;
use sxir_grammar::{Diagnostic, Op, Report, Sources};
use sxir_passes::instructions;

use super::{Failure, Specimen, Suspect, test_afresh};
use crate::check::Verdict;
use crate::files;
use crate::session::{Options, Session};

const VERSION: u32 = 1;

/// What `finding.json` holds.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(rename = "sxir-finding")]
    pub(super) version: u32,
    #[serde(skip)]
    pub folder: PathBuf,
    pub seed: u64,
    pub suspect: String,
    pub description: String,
    pub kind: String,
    /// The first thing that its report says.
    pub message: String,
    /// In the finding's folder.
    pub command: String,
    pub instructions: usize,
    pub verdict: Verdict,
}

impl Finding {
    /// Writes the specimen as the script `name`, and all that there is to say of it.
    pub(super) fn save(
        folder: &Path,
        name: &str,
        seed: u64,
        suspect: &dyn Suspect,
        specimen: &Specimen,
        failure: &Failure,
    ) -> Result<Self, Diagnostic> {
        fs::create_dir_all(folder.join("seeds")).map_err(|error| {
            Diagnostic::new(format!("cannot make `{}`: {}", folder.display(), error.kind()))
        })?;
        let (script, write) =
            (specimen.script()?, |name: &str, text: &str| files::write(&folder.join(name), text.as_bytes()));
        write(name, &script)?;
        write(&format!("seeds/{seed}"), "")?;
        let (Failure { kind, verdict, diagnostics }, sources) = (failure.clone(), Sources::default());
        let finding = Self {
            version: VERSION,
            folder: folder.to_owned(),
            seed,
            suspect: suspect.name(),
            description: suspect.describe(),
            message: diagnostics
                .iter()
                .find(|said| !said.is_warning())
                .map_or(kind.clone(), |said| said.message.clone()),
            kind,
            command: command(suspect, specimen, name),
            instructions: instructions(&specimen.case.module),
            verdict,
        };
        write(
            "check.sh",
            &format!(
                "#!/bin/sh\nexec {}\n",
                command(suspect, specimen, &format!("\"$(dirname \"$0\")\"/{name}"))
            ),
        )?;
        finding.describe(&diagnostics, &sources)?;
        Ok(finding)
    }

    /// Judges the script as it was saved, so that the report has its lines, and adds the Amber script.
    pub(super) fn complete(
        mut self,
        name: &str,
        suspect: &dyn Suspect,
        specimen: &Specimen,
    ) -> Result<Self, Diagnostic> {
        let mut session = Session::new(Options::default());
        session.keep_history();
        session.eval(name, &specimen.script()?);
        let read = session.last_dispatch().map(|(case, inputs)| Specimen {
            case: case.clone(),
            inputs: inputs.to_vec(),
            passes: specimen.passes.clone(),
        });
        let mut sources = session.into_sources();
        let again = read.and_then(|read| test_afresh(suspect, &read, true, &mut sources).err());
        if let Some(failure) = again {
            self.message = failure
                .diagnostics
                .iter()
                .find(|said| !said.is_warning())
                .map_or(self.message, |said| said.message.clone());
            self.verdict = failure.verdict;
            self.describe(&failure.diagnostics, &sources)?;
        }
        let size = self.verdict.subgroup_size.unwrap_or(specimen.case.settings.subgroup_size);
        // A failure of sxir's own may leave no SPIR-V to write.
        if let Ok(Ok(amber)) =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| specimen.amber(&suspect.target(), size)))
        {
            files::write(&self.folder.join(name).with_extension("amber"), amber.as_bytes())?;
        }
        Ok(self)
    }

    fn describe(&self, diagnostics: &[Diagnostic], sources: &Sources) -> Result<(), Diagnostic> {
        let Self {
            seed,
            description,
            kind,
            command,
            verdict: Verdict { same, permitted, undecided, mismatch, .. },
            ..
        } = self;
        let said = String::from_iter(
            diagnostics
                .iter()
                .map(|said| Report::new(said, sources).render(GraphicalTheme::unicode_nocolor()) + "\n"),
        );
        let counts =
            format!("{same} same, {permitted} permitted, {undecided} undecided, {mismatch} mismatch");
        let report = format!(
            "seed     {seed}\non       {description}\nverdict  {kind}: {counts}\ncommand  {command}\n\n{said}"
        );
        files::write(&self.folder.join("report.txt"), sxir_grammar::printable(&report).as_bytes())?;
        files::write(
            &self.folder.join("finding.json"),
            (serde_json::to_string_pretty(self).expect("every key is a string") + "\n").as_bytes(),
        )
    }
}

/// The command line under which a script fails again. `script` is quoted already.
pub(crate) fn command(suspect: &dyn Suspect, specimen: &Specimen, script: &str) -> String {
    let passes = (!specimen.passes.is_empty()).then(|| ["--passes".to_owned(), specimen.passes.to_string()]);
    let words = suspect.arguments().into_iter().chain(passes.into_iter().flatten());
    format!("sxir check {script} {}", Vec::from_iter(words.map(|word| quoted_for_shell(&word))).join(" "))
}

pub(crate) fn quoted_for_shell(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_,.:=/".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}

/// The name of the folder for all failures like this reduced one. It depends on nothing else, so folders from several machines merge.
pub(super) fn group(suspect: &dyn Suspect, specimen: &Specimen, failure: &Failure) -> String {
    let telling = match &*failure.kind {
        "mismatch" if suspect.wants_passes() => specimen.passes.to_string(),
        "mismatch" | "a new fault" => {
            Vec::from_iter(telling_ops(specimen).iter().map(|op| format!("{op:?}").to_lowercase())).join(" ")
        }
        _ => String::new(),
    };
    let whole = format!("{} {} {telling}", suspect.name(), failure.kind);
    let words = whole
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty() && !["the", "a"].contains(word));
    format!(
        "{}-{:04x}",
        Vec::from_iter(words.take(7)).join("-").to_lowercase(),
        crc32fast::hash(format!("{whole} {}", suspect.describe()).as_bytes()) >> 16
    )
}

/// Those that are not just there to bring values in and out, or to drive a loop or a switch.
fn telling_ops(Specimen { case, .. }: &Specimen) -> BTreeSet<Op> {
    use Op::*;
    let mut ops = BTreeSet::new();
    case.module.walk_reachable(case.kernel, |_, inst| ops.extend([inst.op]));
    ops.retain(|op| !matches!(op, Load | Store | At | Exit | Return | Continue | GlobalId | Block));
    let is_control = ops.contains(&Loop) || ops.contains(&Switch);
    let is_helper = |op: Op| {
        matches!(op, Convert | Make | Vector | Extract | Eq | Ne | Lt | Le | Gt | Ge)
            || is_control && matches!(op, Add | BitAnd | If)
    };
    Some(BTreeSet::from_iter(ops.iter().copied().filter(|&op| !is_helper(op))))
        .filter(|rest| !rest.is_empty())
        .unwrap_or(ops)
}
