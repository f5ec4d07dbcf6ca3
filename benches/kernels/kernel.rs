//! The kernels and their sizes. Each reads `src` and writes `dst`.

use std::path::{Path, PathBuf};

use sxir::check::Case;
use sxir::grammar::number;
use sxir::grammar::target::Environment;
use sxir::interp::Buffer;
use sxir::session::{Options, Session, Status};

pub struct Kernel {
    pub name: &'static str,
    pub groups: u32,
    /// Zero if it has no OpenCL twin.
    pub groups_for_oclgrind: u32,
    src: &'static str,
    dst_length: u32,
    /// Whether it computes in floats, so that peers may differ a little.
    is_inexact: bool,
}

const fn exact(name: &'static str, groups: u32, src: &'static str, dst_length: u32) -> Kernel {
    Kernel { name, groups, groups_for_oclgrind: 0, src, dst_length, is_inexact: false }
}

const fn inexact(name: &'static str, groups: u32, src: &'static str, dst_length: u32) -> Kernel {
    Kernel { is_inexact: true, ..exact(name, groups, src, dst_length) }
}

/// Typical of compute shaders.
pub const CORE: &[Kernel] = &[
    inexact("saxpy", 32768, "(iota 16777216)", 8388608).with_twin(256),
    inexact("mandelbrot", 8192, "(iota 1024 :from -2 :step 0.0029296875)", 524288).with_twin(64),
    inexact("matmul", 256, "(iota 131072 :from -1 :step 0x1p-16)", 65536).with_twin(2),
    exact("reduce", 8192, "(iota 2097152 :from 1 :step 3)", 8192).with_twin(64),
    exact("histogram", 2048, "(iota 8388608 :from 1)", 256).with_twin(32),
    inexact("nbody", 512, "(iota 98304 :step 0x1p-10)", 98304).with_twin(4),
    exact("hash", 8192, "(iota 524288 :from 1)", 524288).with_twin(64),
    inexact("blur", 32768, "(iota 2097152 :step 0.25)", 2097152).with_twin(96),
];

/// Each leans on one thing that an interpreter might be slow at.
pub const WIDE: &[Kernel] = &[
    exact("live-values", 2048, "(random 131072)", 131072),
    exact("gather", 8192, "(random 1048576)", 524288),
    exact("scatter", 16384, "(random 1048576)", 1048576),
    exact("private-array", 1024, "(random 65536)", 65536),
    exact("deep-calls", 1024, "(random 65536)", 65536),
    inexact("transcendentals", 1024, "(random 65536 :from 0.01)", 65536),
    inexact("f16", 4096, "(random 262144)", 262144),
    inexact("f64", 4096, "(random 262144)", 262144),
    exact("int8", 16384, "(random 1048584)", 1048576),
    exact("int64", 4096, "(random 262144)", 262144),
    exact("divide", 2048, "(random 131072)", 131072),
    exact("subgroups", 2048, "(random 131072)", 131072),
    exact("workgroup-1", 65535, "(random 65535)", 65535),
    exact("workgroup-7", 65535, "(random 458745)", 458745),
    exact("workgroup-1024", 512, "(random 524288)", 524288),
    exact("one-workgroup", 1, "(random 64)", 64),
    exact("one-workgroup-7", 1, "(random 64)", 7),
    exact("one-invocation", 1, "(random 64)", 1),
];

/// A dispatch, with what the reference leaves in `dst`.
pub struct Prepared<'a> {
    pub kernel: &'a Kernel,
    pub case: Case,
    pub inputs: Vec<Buffer>,
    pub output: Buffer,
}

impl Kernel {
    const fn with_twin(self, groups_for_oclgrind: u32) -> Self {
        Self { groups_for_oclgrind, ..self }
    }

    pub fn path(&self, ending: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/kernels/shaders/{}.{ending}", self.name))
    }

    pub fn prepare(&self, groups: u32, subgroup_size: u32) -> Prepared<'_> {
        let mut options = Options::default();
        (options.settings.subgroup_size, options.import.environment) =
            (subgroup_size, Some(Environment::vulkan(2)));
        let (mut session, Self { src, dst_length, .. }) = (Session::new(options), self);
        let mut events = session.eval_file(&self.path("comp"));
        events.extend(session.eval(
            self.name,
            &format!("(data src {src}) (data dst (zeros {dst_length})) (run :groups {groups})"),
        ));
        assert_eq!(Status::of(&events), Status::Held, "{events:?}");
        let (case, inputs) = session.last_dispatch().expect("the script ends with a dispatch");
        let mut buffers = inputs.to_vec();
        case.dispatch().run(&mut buffers).expect("the kernel has no fault");
        Prepared { kernel: self, case: case.clone(), inputs: inputs.to_vec(), output: buffers.remove(1) }
    }
}

impl Prepared<'_> {
    /// Bit for bit, or for floats to within a thousandth over all.
    pub fn assert_agrees(&self, peer: &str, theirs: &Buffer) {
        let (mut error, mut size) = (0.0, 0.0);
        self.case.dispatch().outputs(&self.inputs)[0].shape.each(|ty, byte| {
            let [ours, theirs] = [&self.output, theirs].map(|own| number::to_f64(ty, own.get(ty, byte)));
            (error, size) = (error + (ours - theirs).abs(), size + ours.abs());
        });
        let agrees = *theirs == self.output || self.kernel.is_inexact && error <= 1e-3 * size;
        assert!(agrees, "{peer} disagrees on {}, by {error} in {size}", self.kernel.name);
    }
}
