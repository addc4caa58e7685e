//! mimalloc asks for huge pages, which speed up work on large buffers. But each thread keeps blocks of every size
//! ready, and under huge pages all of them are resident, used or not: about 1.5 MiB for a thread, in place of 0.25.

/// For a process with many threads. The processes that it starts inherit this, until they [`resume`].
pub fn forgo_huge_pages() {
    set_disabled(true);
}

/// Unless mimalloc itself was told to do without them.
pub fn resume() {
    if std::env::var_os("MIMALLOC_ALLOW_THP").is_none() {
        set_disabled(false);
    }
}

#[cfg(target_os = "linux")]
fn set_disabled(is_disabled: bool) {
    // A kernel that refuses has none.
    let _ = rustix::thread::disable_transparent_huge_pages(is_disabled);
}

#[cfg(not(target_os = "linux"))]
fn set_disabled(_: bool) {}
