//! Every benchmark checks its answers, so a run on tiny data is a test.

use std::process::Command;

#[test]
fn the_peers_agree_on_tiny_data() {
    let output = Command::new(env!("CARGO_BIN_EXE_freshet-bench")).arg("--quick").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
