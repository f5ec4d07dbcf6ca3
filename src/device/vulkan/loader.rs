//! Where to look for the Vulkan loader.

use std::path::{Path, PathBuf};

/// Where LunarG's system-wide install, Homebrew and MacPorts put libraries. macOS searches none of them itself.
const MACOS_FOLDERS: [&str; 3] = ["/usr/local/lib", "/opt/homebrew/lib", "/opt/local/lib"];

/// The libraries to try on this machine, in order.
pub(super) fn candidates() -> Vec<PathBuf> {
    let sdk = std::env::var_os("VULKAN_SDK").filter(|folder| !folder.is_empty());
    candidates_on(std::env::consts::OS, sdk.as_deref().map(Path::new))
}

fn candidates_on(system: &str, sdk: Option<&Path>) -> Vec<PathBuf> {
    // The empty folder leaves the search to the system.
    let mut folders = vec![PathBuf::new()];
    folders.extend(sdk.map(|sdk| sdk.join("lib")));
    let names: &[&str] = match system {
        // Each driver installs the loader there, and the SDK's `lib` has none.
        "windows" => return vec!["vulkan-1.dll".into()],
        "android" => &["libvulkan.so"],
        "macos" => {
            folders.extend(MACOS_FOLDERS.map(PathBuf::from));
            // MoltenVK works without a loader, but then has no layers, so it comes last.
            &["libvulkan.1.dylib", "libvulkan.dylib", "libMoltenVK.dylib"]
        }
        _ => &["libvulkan.so.1"],
    };
    names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macos_tries_every_loader_and_then_moltenvk() {
        let candidates = candidates_on("macos", Some(Path::new("/sdk")));
        let expected = [
            "libvulkan.1.dylib",
            "/sdk/lib/libvulkan.1.dylib",
            "/usr/local/lib/libvulkan.1.dylib",
            "/opt/homebrew/lib/libvulkan.1.dylib",
            "libvulkan.dylib",
            "/sdk/lib/libMoltenVK.dylib",
            "/opt/homebrew/lib/libMoltenVK.dylib",
        ];
        let positions = expected.map(|path| candidates.iter().position(|found| found == Path::new(path)));
        assert!(positions[0].is_some() && positions.is_sorted(), "{candidates:?}");
    }

    #[test]
    fn other_systems_prefer_their_own_loader() {
        let sdk = Some(Path::new("/sdk"));
        assert_eq!(candidates_on("linux", sdk), ["libvulkan.so.1", "/sdk/lib/libvulkan.so.1"].map(Path::new));
        assert_eq!(candidates_on("windows", sdk), [Path::new("vulkan-1.dll")]);
    }
}
