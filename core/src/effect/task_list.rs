//! The list of tasks that all frames of a conversation share.
//!
//! What a frame finds there depends on timing, so each look and each change is an effect. An outcome holds the entries
//! that it changed, and those add up to the list in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::model::{ListEntry, TaskStatus};
use crate::plan::task_list::{CreateArgs, TaskId, UpdateArgs};
use crate::report::{Todo, TodoStatus};

const MAX_TASKS: usize = 200;
/// The entry under this number is the team.
const TEAM: u32 = 0;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ListCall {
    Create(CreateArgs),
    Update(UpdateArgs),
    Get(TaskId),
    List,
    CreateTeam { name: String, description: String },
    DeleteTeam,
}

#[derive(Default)]
pub(crate) struct TaskList(BTreeMap<u32, ListEntry>);

impl TaskList {
    /// Takes in those of the entries that are newer than its own.
    pub fn merge<'a>(&mut self, entries: impl IntoIterator<Item = &'a ListEntry>) {
        for entry in entries {
            if self.0.get(&entry.id).is_none_or(|own| own.revision < entry.revision) {
                self.0.insert(entry.id, entry.clone());
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &ListEntry> {
        self.0.values()
    }

    /// The tasks as a plan, which is how front ends show them.
    pub fn as_plan(&self) -> Vec<Todo> {
        let step = |task: &ListEntry| Todo {
            content: task.subject.clone(),
            status: match task.status {
                TaskStatus::InProgress => TodoStatus::InProgress,
                TaskStatus::Completed => TodoStatus::Completed,
                _ => TodoStatus::Pending,
            },
            active_form: task.active_form.clone(),
        };
        self.tasks().map(step).collect()
    }

    /// Gives the text for the model, and the entries that have changed. `caller` is the name of the frame that calls.
    pub fn perform(&mut self, call: &ListCall, caller: &str) -> Result<(String, Vec<ListEntry>), String> {
        let (text, mut changed) = match call {
            ListCall::Create(args) => self.create(args)?,
            ListCall::Update(args) => self.update(args, caller)?,
            ListCall::Get(id) => (self.describe(self.task(id)?), Vec::new()),
            ListCall::List => (self.list(), Vec::new()),
            ListCall::CreateTeam { name, description } => self.create_team(name, description)?,
            ListCall::DeleteTeam => self.delete_team()?,
        };
        for entry in &mut changed {
            entry.revision = self.0.get(&entry.id).map_or(0, |old| old.revision) + 1;
        }
        self.merge(&changed);
        Ok((text, changed))
    }

    fn get(&self, id: u32) -> Option<&ListEntry> {
        self.0.get(&id).filter(|entry| entry.status != TaskStatus::Deleted)
    }

    fn tasks(&self) -> impl Iterator<Item = &ListEntry> {
        self.entries().filter(|entry| entry.id != TEAM && entry.status != TaskStatus::Deleted)
    }

    fn task(&self, id: &TaskId) -> Result<&ListEntry, String> {
        let number = id.trim().trim_start_matches('#').parse().ok().filter(|number| *number != TEAM);
        number.and_then(|number| self.get(number)).ok_or_else(|| format!("There is no task '{id}'.\n{}", self.list()))
    }

    fn create(&self, args: &CreateArgs) -> Result<(String, Vec<ListEntry>), String> {
        if self.tasks().count() >= MAX_TASKS {
            return Err(format!("The list has {MAX_TASKS} tasks already. Delete those that are done."));
        }
        let task = ListEntry {
            id: self.0.keys().next_back().unwrap_or(&TEAM) + 1,
            subject: args.subject.clone(),
            description: args.description.clone().unwrap_or_default(),
            active_form: args.active_form.clone(),
            ..ListEntry::default()
        };
        Ok((format!("Created {}", self.line(&task)), vec![task]))
    }

    fn update(&self, args: &UpdateArgs, caller: &str) -> Result<(String, Vec<ListEntry>), String> {
        let old = self.task(&args.task_id)?.clone();
        let mut task = ListEntry {
            subject: args.subject.clone().unwrap_or(old.subject),
            description: args.description.clone().unwrap_or(old.description),
            active_form: args.active_form.clone().or(old.active_form),
            status: args.status.unwrap_or(old.status),
            owner: args.owner.clone().or(old.owner).filter(|owner| !owner.is_empty()),
            ..old
        };
        if args.status == Some(TaskStatus::InProgress) {
            task.owner.get_or_insert_with(|| caller.into());
        }
        for id in args.add_blocked_by.iter().flatten() {
            task.blocked_by.insert(self.task(id)?.id);
        }
        let mut changed = Vec::new();
        for id in args.add_blocks.iter().flatten() {
            let mut blocked = self.task(id)?.clone();
            blocked.blocked_by.insert(task.id);
            changed.push(blocked);
        }
        let awaited = self.awaited_by(&task);
        let closes_circle = |blocked: &ListEntry| blocked.id == task.id || awaited.contains(&blocked.id);
        if awaited.contains(&task.id) || changed.iter().any(closes_circle) {
            return Err("Those tasks would wait for each other. Nothing was changed.".into());
        }
        let text = format!("Updated {}", self.line(&task));
        changed.push(if task.status == TaskStatus::Deleted { deleted(&task) } else { task });
        Ok((text, changed))
    }

    /// All the tasks that must be done before this one.
    fn awaited_by(&self, task: &ListEntry) -> BTreeSet<u32> {
        let mut all = BTreeSet::new();
        let mut next: Vec<_> = task.blocked_by.iter().copied().collect();
        while let Some(id) = next.pop() {
            if all.insert(id) {
                next.extend(self.get(id).into_iter().flat_map(|earlier| &earlier.blocked_by));
            }
        }
        all
    }

    fn create_team(&self, name: &str, description: &str) -> Result<(String, Vec<ListEntry>), String> {
        if let Some(team) = self.get(TEAM) {
            return Err(format!("The team '{}' exists. Use it, or end it with team_delete.", team.subject));
        }
        let team =
            ListEntry { id: TEAM, subject: name.into(), description: description.into(), ..ListEntry::default() };
        let text = format!(
            "The team '{name}' has the task list. Start each member with task, a name and run_in_background. \
             Members write to you as 'parent', and not to each other. The team has no config file."
        );
        Ok((text, vec![team]))
    }

    fn delete_team(&self) -> Result<(String, Vec<ListEntry>), String> {
        let team = self.get(TEAM).ok_or("There is no team.")?;
        let text = format!("The team '{}' and its tasks are deleted.", team.subject);
        Ok((text, self.tasks().chain([team]).map(deleted).collect()))
    }

    fn list(&self) -> String {
        let team = self.get(TEAM).map(|team| format!("Team '{}'. {}", team.subject, team.description));
        let mut lines: Vec<_> = self.tasks().map(|task| self.line(task)).collect();
        if lines.is_empty() {
            lines.push("There are no tasks.".into());
        }
        team.into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    }

    fn line(&self, task: &ListEntry) -> String {
        let mut line = format!("#{} [{}] {}", task.id, task.status, task.subject);
        if let Some(owner) = &task.owner {
            let _ = write!(line, " ({owner})");
        }
        let blockers = task.blocked_by.iter().filter_map(|id| self.get(*id));
        line + &numbers(", blocked by", blockers.filter(|blocker| blocker.status != TaskStatus::Completed))
    }

    fn describe(&self, task: &ListEntry) -> String {
        let blocks = numbers(", blocks", self.tasks().filter(|other| other.blocked_by.contains(&task.id)));
        format!("{}{blocks}\n\n{}", self.line(task), task.description).trim_end().into()
    }
}

/// It keeps its number, so that no later task gets that.
fn deleted(entry: &ListEntry) -> ListEntry {
    ListEntry { id: entry.id, status: TaskStatus::Deleted, ..ListEntry::default() }
}

fn numbers<'a>(label: &str, tasks: impl Iterator<Item = &'a ListEntry>) -> String {
    let numbers: String = tasks.map(|task| format!(" #{}", task.id)).collect();
    if numbers.is_empty() { numbers } else { format!("{label}{numbers}") }
}
