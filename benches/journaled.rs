//! The yardstick driver with the journal on, in a temporary folder.

#[allow(dead_code, reason = "its own main is not used here")]
#[path = "../examples/yardstick.rs"]
mod yardstick;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let journal = rolecast::SqliteJournal::open(folder.path().join("runs.db"))?;
    yardstick::drive(|builder| builder.journal(journal)).await
}
