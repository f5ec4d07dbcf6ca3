//! Entry points, and the inputs and outputs of the graphics stages.

use crate::{Group, Length, Op, words};

words! {
    pub enum Stage {
        Vertex = "vertex",
        TessellationControl = "tessellation-control",
        TessellationEvaluation = "tessellation-evaluation",
        Geometry = "geometry",
        Fragment = "fragment",
        Compute = "compute",
    }
}

/// What makes a function an entry point. One of the compute stage is a *kernel*, and the others *shaders*.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub stage: Stage,
    /// Only a kernel's is ever more than one invocation.
    pub workgroup: [Length; 3],
    /// Each with its number, if it [takes one](Mode::takes_number).
    pub modes: Vec<(Mode, Option<u32>)>,
    /// The name that an application knows it by, if that is not the function's.
    pub export: Option<String>,
    /// Whether the code that is emitted for it must keep every access in bounds, as WGSL promises.
    /// An access out of bounds is still a fault on the reference, and that includes any texel outside its image.
    pub is_robust: bool,
    /// What its author wrote it in. The text form does not keep this.
    pub language: SourceLanguage,
}

/// A language that advice can be given in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceLanguage {
    Sexp,
    /// Assembly, or a binary that does not name its source.
    Spirv,
    Glsl,
    Hlsl,
    Slang,
    Wgsl,
}

impl Entry {
    pub fn new(stage: Stage) -> Self {
        Self {
            stage,
            workgroup: [Length::Fixed(1); 3],
            modes: Vec::new(),
            export: None,
            is_robust: false,
            language: SourceLanguage::Sexp,
        }
    }

    pub fn has(&self, mode: Mode) -> bool {
        self.modes.iter().any(|&(own, _)| own == mode)
    }
}

words! {
    /// What an entry point asks of the pipeline around it. None changes what the reference computes.
    pub enum Mode {
        Invocations = "invocations",
        OutputVertices = "output-vertices",
        DenormPreserve = "denorm-preserve",
        SignedZeroInfNanPreserve = "signed-zero-inf-nan-preserve",
        RoundingModeRte = "rounding-mode-rte",
        SubgroupUniformControlFlow = "subgroup-uniform-control-flow",
        MaximallyReconverges = "maximally-reconverges",
        SpacingEqual = "spacing-equal",
        SpacingFractionalEven = "spacing-fractional-even",
        SpacingFractionalOdd = "spacing-fractional-odd",
        VertexOrderCw = "vertex-order-cw",
        VertexOrderCcw = "vertex-order-ccw",
        PointMode = "point-mode",
        InputPoints = "input-points",
        InputLines = "input-lines",
        InputLinesAdjacency = "input-lines-adjacency",
        Triangles = "triangles",
        InputTrianglesAdjacency = "input-triangles-adjacency",
        Quads = "quads",
        Isolines = "isolines",
        OutputPoints = "output-points",
        OutputLineStrip = "output-line-strip",
        OutputTriangleStrip = "output-triangle-strip",
        EarlyFragmentTests = "early-fragment-tests",
        DepthReplacing = "depth-replacing",
        DepthGreater = "depth-greater",
        DepthLess = "depth-less",
        DepthUnchanged = "depth-unchanged",
    }
}

impl Mode {
    /// A count, or the width of the floats that it is about.
    pub fn takes_number(self) -> bool {
        self <= Self::RoundingModeRte
    }

    pub fn suits(self, stage: Stage) -> bool {
        use Stage::*;
        let tessellates = matches!(stage, TessellationControl | TessellationEvaluation);
        match self {
            Self::OutputVertices | Self::Triangles => tessellates || stage == Geometry,
            Self::Quads | Self::Isolines => tessellates,
            _ if (Self::DenormPreserve..=Self::MaximallyReconverges).contains(&self) => true,
            _ if (Self::SpacingEqual..=Self::PointMode).contains(&self) => tessellates,
            _ if self >= Self::EarlyFragmentTests => stage == Fragment,
            _ => stage == Geometry,
        }
    }
}

words! {
    /// An input or output that the pipeline itself gives or takes. A kernel's are operations instead.
    pub enum Builtin {
        Position = "position",
        PointSize = "point-size",
        ClipDistance = "clip-distance",
        CullDistance = "cull-distance",
        VertexIndex = "vertex-index",
        InstanceIndex = "instance-index",
        BaseVertex = "base-vertex",
        BaseInstance = "base-instance",
        DrawIndex = "draw-index",
        ViewIndex = "view-index",
        PrimitiveId = "primitive-id",
        InvocationId = "invocation-id",
        Layer = "layer",
        ViewportIndex = "viewport-index",
        TessLevelOuter = "tess-level-outer",
        TessLevelInner = "tess-level-inner",
        TessCoord = "tess-coord",
        PatchVertices = "patch-vertices",
        FragCoord = "frag-coord",
        PointCoord = "point-coord",
        FrontFacing = "front-facing",
        SampleId = "sample-id",
        SamplePosition = "sample-position",
        SampleMask = "sample-mask",
        FragDepth = "frag-depth",
        HelperInvocation = "helper-invocation",
    }
}

words! {
    /// How an input or output is interpolated or shared.
    pub enum Qualifier {
        Flat = "flat",
        NoPerspective = "no-perspective",
        Centroid = "centroid",
        Sample = "sample",
        Patch = "patch",
        Invariant = "invariant",
    }
}

/// How an input or output, or one of its fields, connects to the next stage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Connection {
    pub builtin: Option<Builtin>,
    pub location: Option<u32>,
    pub component: Option<u32>,
    /// Which of the two sources of blending a fragment output is.
    pub index: Option<u32>,
    pub qualifiers: Vec<Qualifier>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    pub whole: Connection,
    /// For an interface block, or an array of them, each of its fields. Otherwise empty.
    pub fields: Vec<Connection>,
}

impl Op {
    /// The stages that have it, unless all do.
    pub fn stages(self) -> Option<&'static [Stage]> {
        match self {
            Self::EmitVertex | Self::EndPrimitive => Some(&[Stage::Geometry]),
            Self::Discard | Self::Terminate | Self::QueryLod => Some(&[Stage::Fragment]),
            Self::LaneId | Self::SubgroupSize => None,
            _ if self.group() == Group::Stage => Some(&[Stage::Fragment]),
            _ if self.group() == Group::Position => Some(&[Stage::Compute]),
            _ => None,
        }
    }
}
