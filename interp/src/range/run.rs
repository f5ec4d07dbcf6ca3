//! Runs a dispatch for its ranges.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use sxir_grammar::target::Target;
use sxir_grammar::{Diagnostic, FaultCode, Span};

use super::{Author, Contention, Latitude, Ranges, Record};
use crate::compile::compile;
use crate::dispatch::{Queue, share};
use crate::engine::{Batch, Doubts, Stop};
use crate::program::{Step, Tracking};
use crate::{Allowed, Buffer, Dispatch, Settings};

/// Workgroups that a thread takes at once.
const PER_TURN: u64 = 4;

impl Dispatch<'_> {
    /// Runs slowly, finding what a target may leave in each buffer. `earlier` has that for each buffer that is not exact to
    /// begin with. Given `only` one workgroup, it runs no others unless their order matters.
    pub fn ranges(
        &self,
        buffers: &mut [Buffer],
        latitude: Latitude,
        earlier: Vec<Option<Ranges>>,
        only: Option<u64>,
    ) -> Result<Vec<Ranges>, Diagnostic> {
        self.check(buffers)?;
        self.ensure_finishes(buffers)?;
        let target = self.promised(latitude);
        let latitude = Latitude { target: &target, ..latitude };
        let (program, has_races) =
            (compile(self, buffers, Tracking::Ranges, false)?, self.has_allowed_races(buffers));
        let described = Vec::from_iter(
            buffers.iter().zip(0..).map(|(buffer, index)| (buffer.bytes().len(), self.is_aliased(index))),
        );
        let groups = only
            .filter(|_| !program.order_matters())
            .map_or(0..program.geometry.group_count(), |group| group..group + 1);
        let run = |buffers: &mut [Buffer], starts: Vec<(Vec<Option<Ranges>>, Contention)>| {
            let lock = Mutex::new(());
            let common = share(&program, buffers, &lock, false);
            let queue = Queue::new(&program, &common, &self.settings, PER_TURN).only(groups.clone());
            let each = starts.into_par_iter().map(|(earlier, contention)| {
                let mut batch = Batch::new(&program, &self.settings, &common, Tracking::Ranges);
                batch
                    .doubts
                    .insert(Doubts::new(&program, latitude, &described, earlier, has_races))
                    .contention = contention;
                match (queue.work(&mut batch), batch.doubts) {
                    (Some((_, Stop::Fault(fault))), _) => Err(*fault),
                    (_, doubts) => Ok(doubts
                        .map(|doubts| (doubts.records, doubts.contention))
                        .expect("they were put there")),
                }
            });
            each.collect::<Result<Vec<(Vec<Record>, Contention)>, _>>()
        };
        let may_meet = program.steps.iter().any(Step::is_read_back)
            || (0..program.memories.len()).any(|memory| !program.atomics_commute(memory, true));
        let starts = if may_meet {
            let (_, mut learnt) =
                run(&mut buffers.to_vec(), vec![(earlier.clone(), Contention::default())])?.remove(0);
            learnt.is_learnt = true;
            vec![(earlier, learnt)]
        } else if program.order_matters() || has_races || earlier.iter().any(Option::is_some) {
            vec![(earlier, Contention::unwanted())]
        } else {
            let threads =
                (groups.end - groups.start).div_ceil(PER_TURN).clamp(1, rayon::current_num_threads() as u64);
            (0..threads).map(|_| (Vec::new(), Contention::unwanted())).collect()
        };
        let mut found = run(buffers, starts)?.into_iter().map(|(records, _)| records);
        let mut records = found.next().expect("some thread has run");
        records.truncate(buffers.len());
        found.for_each(|other| records.iter_mut().zip(other).for_each(|(record, other)| record.merge(other)));
        let language = self.module.entry(self.kernel).language;
        let spans: Arc<[Span]> = program.sites.iter().map(|site| site.span).collect();
        Ok(records
            .into_iter()
            .map(|record| Ranges { record, spans: spans.clone(), geometry: program.geometry, language })
            .collect())
    }

    /// The target with only the float modes that the code it ran declares.
    fn promised(&self, latitude: Latitude) -> Target {
        let mut target = latitude.target.clone();
        if matches!(latitude.author, Author::Sxir | Author::Tool) {
            target.float_modes = target.declared_modes(self.module, self.kernel);
        }
        target
    }

    fn has_allowed_races(&self, buffers: &[Buffer]) -> bool {
        let allowed = Allowed::from_iter([FaultCode::Uninit, FaultCode::Undefined]);
        let strict = Self { settings: Settings { fast: false, allowed, ..self.settings }, ..*self };
        self.settings.allowed.has(FaultCode::Race) && strict.run(&mut buffers.to_vec()).is_err()
    }

    fn is_aliased(&self, buffer: usize) -> bool {
        let viewed = self.bindings.iter().filter_map(|bound| Some(bound.view?.buffer));
        viewed.filter(|&own| own == buffer).count() > 1
            || self.addressed.iter().any(|own| own.buffer == buffer)
    }
}
