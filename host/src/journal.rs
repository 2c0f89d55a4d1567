//! Which journal a host uses, and removing runs from it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rolecast_core::journal::{Journal, RunQuery};
use rolecast_sqlite::SqliteJournal;
use rolecast_tools::{forget_caches, prune_scratch, prune_undo};

use crate::Setup;
use crate::error::{Result, blocking, invalid_at};
use crate::folders::short_digest;
use crate::settings::OnAsk;

/// The part of the home folder that holds the pages of `view`.
const PAGES: &str = "journal/pages";

#[cfg(not(feature = "postgres"))]
pub(crate) const NO_POSTGRES: &str = "this build has no PostgreSQL: add the feature `postgres`";

/// Whether the `journal` setting names a server and not a file.
pub(crate) fn is_url(location: &str) -> bool {
    location.contains("://")
}

/// Opens a journal: a file's path, or a `postgres://` URL. It blocks.
fn open(location: &str) -> Result<Arc<dyn Journal>> {
    match location.split_once("://") {
        None => Ok(Arc::new(SqliteJournal::open(location)?)),
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => Ok(Arc::new(rolecast_postgres::PostgresJournal::new(location)?)),
        #[cfg(not(feature = "postgres"))]
        Some(("postgres" | "postgresql", _)) => Err(NO_POSTGRES.into()),
        Some((scheme, _)) => Err(format!("--journal {scheme}://…: give a path, or a postgres:// URL").into()),
    }
}

impl Setup {
    /// Opens the journal that the settings name, or else the one in the home folder. It blocks.
    pub fn open_journal(&self) -> Result<Arc<dyn Journal>> {
        match &self.settings.journal {
            Some(location) => open(location),
            None => Ok(Arc::new(SqliteJournal::open(self.home.join("journal/runs.db"))?)),
        }
    }

    /// The same, unless the settings turn recording off.
    pub fn journal(&self) -> Result<Option<Arc<dyn Journal>>> {
        if self.settings.no_journal != Some(true) {
            return self.open_journal().map(Some);
        }
        if self.settings.on_ask == Some(OnAsk::Wait) {
            return Err("--on-ask wait needs the journal: leave out --no-journal".into());
        }
        Ok(None)
    }

    /// Does [`Journal::prune`], and removes what else is kept of those runs.
    pub async fn prune(&self, journal: &impl Journal, age: Duration) -> Result<usize> {
        let removed = journal.prune(age).await?;
        self.remove_leftovers(journal, removed).await
    }

    /// Erases a caller's runs and conversations, what else is kept of them, and the skills that the caller made.
    pub async fn forget(&self, journal: &impl Journal, caller: &str) -> Result<usize> {
        let removed = journal.forget(caller).await?;
        let folders = self.folders_of_caller(caller);
        let remove =
            |folder: &PathBuf| std::fs::remove_dir_all(folder).map_err(|error| invalid_at(folder.display(), error));
        let (caches, id) = (self.build_caches(), caller.to_owned());
        blocking(move || {
            folders.iter().filter(|folder| folder.exists()).try_for_each(remove)?;
            forget_caches(&caches, &id).map_err(|error| invalid_at(caches.display(), error))
        })
        .await?;
        self.remove_leftovers(journal, removed).await
    }

    async fn remove_leftovers(&self, journal: &impl Journal, removed: usize) -> Result<usize> {
        let listed_at = SystemTime::now();
        let runs = journal.list(RunQuery::default()).await?;
        let scratch = self.scratch_folder();
        let undo = self.beside_journal().join("undo");
        let history = self.home.join("history");
        let pages = self.home.join(PAGES);
        blocking(move || {
            // The chat's history of typed lines may quote a removed run.
            if removed > 0 && history.is_file() {
                std::fs::remove_file(&history).map_err(|error| invalid_at(history.display(), error))?;
            }
            // So may a page, and `view` can make each again.
            if removed > 0 && pages.is_dir() {
                std::fs::remove_dir_all(&pages).map_err(|error| invalid_at(pages.display(), error))?;
            }
            let ids: HashSet<_> = runs.iter().map(|run| run.run_id.as_str()).collect();
            prune_undo(&undo, |run| ids.contains(run)).map_err(|error| invalid_at(undo.display(), error))?;
            let kept = runs.iter().map(|run| run.conversation.as_deref().unwrap_or(&run.run_id));
            prune_scratch(&scratch, kept, listed_at).map_err(|error| invalid_at(scratch.display(), error))
        })
        .await?;
        Ok(removed)
    }

    /// A place for a run's page that no tool can read, and that is emptied when runs are removed. It makes the folder.
    pub fn page_file(&self, run_id: &str) -> Result<PathBuf> {
        let folder = self.home.join(PAGES);
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder).map_err(|error| invalid_at(folder.display(), error))?;
        Ok(folder.join(format!("run-{}.html", run_id.replace(|c: char| !c.is_alphanumeric(), "-"))))
    }

    /// Where the commands of this conversation, or of this run outside any, have left files in their `/tmp`.
    pub fn kept_tmp(&self, id: &str) -> Option<PathBuf> {
        rolecast_tools::kept_tmp(&self.scratch_folder(), id)
    }

    /// The temporary folders of stored conversations and runs.
    pub(crate) fn scratch_folder(&self) -> PathBuf {
        self.beside_journal().join("scratch")
    }

    /// The record of what runs changed in a workspace.
    pub(crate) fn undo_record(&self, workspace: &Path) -> PathBuf {
        let name = short_digest(workspace.as_os_str().as_encoded_bytes());
        self.beside_journal().join("undo").join(name).with_extension("db")
    }

    /// What is kept beside a journal is closed to tools as it is. Each journal has its own, since pruning one must not
    /// remove another's.
    fn beside_journal(&self) -> PathBuf {
        let folder = self.home.join("journal");
        let Some(location) = &self.settings.journal else { return folder };
        // A password may change.
        let place = location.rsplit('@').next().and_then(|rest| rest.split('?').next()).filter(|_| is_url(location));
        folder.join(short_digest(place.unwrap_or(location)))
    }

    /// The files of a journal that the settings name. No tool may touch them.
    pub(crate) fn journal_files(&self) -> Vec<PathBuf> {
        let path = self.settings.journal.as_deref().filter(|location| !is_url(location));
        path.map(|path| SqliteJournal::files_of(Path::new(path))).unwrap_or_default()
    }
}
