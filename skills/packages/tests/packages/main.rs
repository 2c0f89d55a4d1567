//! Packing and reading, with no workspace. Installing is tested through the command.
#![cfg(unix)]

mod packing;
mod reading;
mod signing;

use rolecast_packages::Package;

const SKILL: &str = "---\nname: invoice\ndescription: Totals an invoice.\nversion: 1.2.0\n---\nAdd up the lines.\n";

fn invoice() -> Package {
    Package::from_files("", [("SKILL.md", SKILL), ("data/rates.csv", "vat,0.2\n")]).unwrap()
}

#[track_caller]
fn refused<T>(result: Result<T, rolecast_packages::Error>, reason: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(reason), "{reason:?} in {message:?}");
}
