//! The tables, and the migrations between their versions.

use deadpool_postgres::Object;
use rolecast_core::ErrorKind;
use rolecast_core::journal::JournalError;

use crate::problem::Problem;

/// The first half of the advisory locks that we take by two numbers: "Role". Holders take theirs by one number.
pub(crate) const LOCK_CLASS: i32 = 0x526F_6C65;

/// Each entry makes the next version of the tables. Records are text, since `jsonb` cannot hold every string.
const MIGRATIONS: [&str; 2] = ["
    CREATE TABLE rolecast_runs (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text COLLATE \"C\" NOT NULL UNIQUE,
        began bigint NOT NULL, touched bigint NOT NULL, prompt text NOT NULL, skills text[] NOT NULL,
        after text COLLATE \"C\", caller text, conversation text, label text, status text, usage text,
        holder bigint, next integer NOT NULL);
    CREATE TABLE rolecast_records (
        run bigint NOT NULL REFERENCES rolecast_runs ON DELETE CASCADE, number integer NOT NULL, json text NOT NULL,
        PRIMARY KEY (run, number));
    CREATE INDEX ON rolecast_runs (caller, key) WHERE caller IS NOT NULL;
    CREATE INDEX ON rolecast_runs (conversation, key) WHERE conversation IS NOT NULL;
    CREATE INDEX ON rolecast_runs (label, key) WHERE label IS NOT NULL;
    CREATE INDEX ON rolecast_runs (conversation) WHERE holder IS NOT NULL;
    -- A holder that lives has its lock, so nobody else can take it.
    CREATE FUNCTION rolecast_is_held(holder bigint) RETURNS boolean LANGUAGE sql
        RETURN holder IS NOT NULL AND NOT pg_try_advisory_xact_lock_shared(holder);",
    "CREATE UNLOGGED TABLE rolecast_mail (
        key bigint GENERATED ALWAYS AS IDENTITY, recipient bigint NOT NULL, sender bigint NOT NULL,
        call bigint NOT NULL, run bigint, body text, PRIMARY KEY (recipient, key));
    CREATE TABLE rolecast_payloads (key text COLLATE \"C\" PRIMARY KEY, touched timestamptz NOT NULL, data bytea NOT NULL);"];

pub(crate) async fn migrate(connection: &mut Object) -> Result<(), Problem> {
    let transaction = connection.transaction().await?;
    // Replicas often start together.
    transaction.execute("SELECT pg_advisory_xact_lock($1, 0)", &[&LOCK_CLASS]).await?;
    if !transaction.query_one("SELECT to_regclass('rolecast_version') IS NOT NULL", &[]).await?.try_get::<_, bool>(0)? {
        transaction.batch_execute("CREATE TABLE rolecast_version AS SELECT 0 AS version").await?;
    }
    let version: i32 = transaction.query_one("SELECT version FROM rolecast_version", &[]).await?.try_get(0)?;
    let Some(missing) = MIGRATIONS.get(version as usize..) else {
        let message =
            format!("the journal's tables are in format {version}, from a newer Rolecast: upgrade to open them");
        return Err(JournalError::new(ErrorKind::Invalid, message).into());
    };
    for migration in missing {
        transaction.batch_execute(migration).await?;
        transaction.batch_execute("UPDATE rolecast_version SET version = version + 1").await?;
    }
    Ok(transaction.commit().await?)
}
