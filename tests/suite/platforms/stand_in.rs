//! Sets up a folder and an environment in which sxir finds a stand-in driver.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use serde_json::json;
use sxir::device::{Api, Device, Devices, WorkerOptions};

use crate::cli::{Folder, Ran, finish};
use crate::harness::{SXIR, hold, text_of};
use crate::programs::only;

/// The one kernel whose result the stand-in libcuda gets right.
pub const INCREMENT: &str = "
    (buffer numbers (array u32))
    (kernel main :workgroup 4 (store numbers (local-index) (+ (load numbers (local-index)) 1)))
    (data numbers 10 20 30 40)
    (run)
    (expect numbers 11 21 31 41)";

pub struct StandIn {
    pub folder: Folder,
    api: Api,
    environment: Vec<(String, String)>,
    validate: bool,
}

/// The real driver that the stand-in Vulkan driver forwards to.
#[derive(Clone)]
pub struct Lavapipe {
    library: String,
    has_validation_layer: bool,
}

impl Lavapipe {
    /// Looks for its manifest where the Vulkan loader would.
    pub fn find(has_validation_layer: bool) -> Option<Self> {
        let manifests: Vec<PathBuf> = match env::var_os("VK_DRIVER_FILES").or(env::var_os("VK_ICD_FILENAMES"))
        {
            Some(list) => env::split_paths(&list).collect(),
            None => {
                fs::read_dir("/usr/share/vulkan/icd.d").ok()?.flatten().map(|entry| entry.path()).collect()
            }
        };
        let names = ["lvp_icd.json".to_owned(), format!("lvp_icd.{}.json", env::consts::ARCH)];
        let manifest = manifests.iter().find(|path| names.iter().any(|name| path.ends_with(name)))?;
        let contents: serde_json::Value = serde_json::from_slice(&fs::read(manifest).ok()?).ok()?;
        let library = contents["ICD"]["library_path"].as_str()?;
        // A bare name is for the dynamic linker to find. Any other path starts from the manifest.
        let library = if library.contains('/') { manifest.with_file_name(library) } else { library.into() };
        Some(Self { library: library.display().to_string(), has_validation_layer })
    }
}

/// Cargo builds the library beside the tests' own binary, since it is one of their dependencies.
fn stand_in_library() -> PathBuf {
    let library = env::current_exe().expect("the tests have a path").with_file_name("libsxir_stand_ins.so");
    assert!(library.is_file(), "{} has not been built", library.display());
    library
}

impl StandIn {
    fn new(api: Api) -> Self {
        let folder = Folder::new();
        let path = folder.path("").display().to_string();
        Self { folder, api, environment: Vec::new(), validate: false }.set("FOLDER", path)
    }

    pub fn cuda() -> Self {
        let mut stand_in = Self::new(Api::Cuda);
        std::os::unix::fs::symlink(stand_in_library(), stand_in.folder.path("libcuda.so"))
            .expect("a link can be made");
        stand_in.set_path("LD_LIBRARY_PATH", &stand_in.folder.path(""));
        stand_in
    }

    /// The validation layer is on if it is installed.
    pub fn vulkan(lavapipe: &Lavapipe) -> Self {
        let mut stand_in = Self::new(Api::Vulkan).set("DRIVER", &lavapipe.library);
        stand_in.validate = lavapipe.has_validation_layer;
        stand_in.write_manifest(false);
        for variable in ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"] {
            stand_in.set_path(variable, &stand_in.folder.path("driver.json"));
        }
        stand_in
    }

    /// The loader hides this driver from any application that does not ask for portability drivers.
    pub fn moltenvk(lavapipe: &Lavapipe) -> Self {
        let stand_in = Self::vulkan(lavapipe).set("MOLTENVK", 1);
        stand_in.write_manifest(true);
        stand_in
    }

    fn write_manifest(&self, is_portability_driver: bool) {
        let driver = json!({
            "library_path": stand_in_library(),
            "api_version": "1.3.0",
            "is_portability_driver": is_portability_driver,
        });
        self.folder
            .write("driver.json", json!({ "file_format_version": "1.0.1", "ICD": driver }).to_string());
    }

    fn set_path(&mut self, variable: &str, path: &Path) {
        self.environment.push((variable.to_owned(), path.display().to_string()));
    }

    /// Sets the variable `STAND_IN_<name>`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.push((format!("STAND_IN_{name}"), value.to_string()));
        self
    }

    /// Makes an API function fail with an error code, or by `abort`, `kill` or `hang`.
    pub fn failing(self, function: &str, failure: impl ToString) -> Self {
        self.set("FAIL_AT", function).set("FAIL_WITH", failure)
    }

    pub fn without_validation(self) -> Self {
        Self { validate: false, ..self }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.folder.command(arguments);
        command.envs(self.environment.iter().cloned());
        command
    }

    pub fn sxir(&self, arguments: &str) -> Ran {
        finish(self.command(arguments), "")
    }

    /// Runs a script on the stand-in's first device.
    pub fn run(&self, script: &str) -> Ran {
        self.folder.write("script.sexp", script);
        let validate = if self.validate { "--validate" } else { "" };
        self.sxir(&format!("run script.sexp --on {} {validate}", self.api))
    }

    pub fn options(&self) -> WorkerOptions {
        WorkerOptions {
            program: SXIR.into(),
            validate: self.validate,
            environment: self.environment.clone(),
            ..WorkerOptions::default()
        }
    }

    /// The device can run jobs only while `self` keeps its folder.
    pub fn device(&self) -> Arc<dyn Device> {
        Devices::new(self.options()).of_api(self.api).expect("the stand-in has a device")[0].clone()
    }

    pub fn log(&self) -> String {
        let path = self.folder.path("log");
        if path.exists() { text_of(path) } else { String::new() }
    }

    /// Runs a job on each of eight threads at once, and returns the most contexts that were ever open.
    pub fn contexts_under_load(&self) -> usize {
        let device = self.device();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                let builder = std::thread::Builder::new().stack_size(sxir::STACK_BYTES);
                let job = || drop(hold(INCREMENT, only(device.clone(), sxir::session::Mode::Run)));
                builder.spawn_scoped(scope, job).expect("a thread can be started");
            }
        });
        let log = self.log();
        let counts = log.lines().filter_map(|line| line.strip_prefix("contexts open: ")?.parse().ok());
        counts.max().expect("a context was opened")
    }
}
