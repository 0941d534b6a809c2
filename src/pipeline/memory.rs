//! What the system says about this process's memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::path::Path;

/// The bytes that are in memory now.
pub fn resident() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<usize>().ok());
    kibibytes.unwrap_or(0) << 10
}

/// The bytes above which a container or a job scheduler kills the process, if there is a limit.
pub fn container_limit() -> Option<usize> {
    lowest_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// The lowest limit of the control groups in `membership` and of their parents. A container may
/// see only its own group, mounted as the root, which is among those parents.
fn lowest_limit(membership: &str, mount: &Path) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group| fs::read_to_string(mount.join(group).join(file)).ok();
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    membership.lines().filter_map(limit).min()
}

/// Whether the system refuses the memory for a few large frames. A damaged file can make a decoder
/// ask for far more than any machine has, and that is no fault of the machine.
pub fn is_memory_short() -> bool {
    let layout = Layout::from_size_align(256 << 20, 1).expect("the size is small enough");
    // SAFETY: the size is not 0, and the block is freed as it was allocated, untouched.
    unsafe {
        let block = std::hint::black_box(System.alloc(layout));
        block.is_null() || {
            System.dealloc(block, layout);
            false
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_counts_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "500\n"),
            ("memory/memory.limit_in_bytes", "300\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        let limit = |membership| lowest_limit(membership, mount.path());
        assert_eq!(limit("0::/job/step\n"), Some(500));
        assert_eq!(limit("5:cpu:/job\n4:memory:/docker/1f\n0::/\n"), Some(300));
        assert_eq!(limit("0::/other\n"), None);
    }
}
