//! Starts a child frame. Every way of calling a skill comes here.

use std::sync::Arc;

use serde_json::{Value, json};

use super::child::{Child, ChildRun};
use crate::effect::{Call, CallResult, ChildMode, ChildSpec, ControlKind, Frame};
use crate::helpers::lock;
use crate::model::{ChildProfile, Image, Message, Role, Worktree};
use crate::plan::control::{GENERAL, PARENT, TaskArgs};
use crate::report::{Address, CallStatus, EventKind};
use crate::run::agent::Agent;
use crate::run::agent_loop::Task;
use crate::run::children::ChildEnd;
use crate::run::conversation::Conversation;
use crate::skill::Isolation;

pub(super) struct Spawn {
    call: Call,
    profile: ChildProfile,
    mode: ChildMode,
    output_schema: Option<Value>,
    conversation: Conversation,
    prompt: String,
    images: Vec<Image>,
    documents: Vec<Message>,
    wants_new_worktree: bool,
    later_skills: Vec<String>,
}

impl Spawn {
    pub fn new(call: &Call, skill: &str, prompt: String) -> Box<Self> {
        Box::new(Self {
            call: call.clone(),
            profile: ChildProfile { tool: call.name.clone(), skill: skill.into(), ..ChildProfile::default() },
            mode: ChildMode::Foreground,
            output_schema: None,
            conversation: Conversation::default(),
            prompt,
            images: Vec::new(),
            documents: Vec::new(),
            wants_new_worktree: false,
            later_skills: Vec::new(),
        })
    }

    /// The child that a call of `task` asks for.
    pub fn for_task(parent: &Agent<'_>, call: &Call, args: TaskArgs) -> Result<Box<Self>, CallResult> {
        // This is Claude Code's name for it.
        let skill = args.agent.as_deref().filter(|name| *name != "general-purpose");
        let mut spawn = Self::new(call, skill.unwrap_or(GENERAL), args.prompt);
        spawn.wants_new_worktree = args.worktree == Some(true);
        if parent.tree.is_format_1 {
            return Ok(spawn);
        }
        if args.name.as_deref() == Some(PARENT) {
            return Err(CallResult::error("A child cannot be named 'parent'. Choose another name."));
        }
        spawn.profile.name = args.name;
        spawn.profile.model = args.model.filter(|model| model != "inherit");

        let request = lock(&parent.last_request);
        let Some(request) = &*request else {
            if [args.run_in_background, args.fork, args.attachments].contains(&Some(true)) {
                return Err(CallResult::error(
                    "Only a model's call can fork, pass attachments or run in the background.",
                ));
            }
            return Ok(spawn);
        };
        if args.run_in_background.unwrap_or(args.team_name.is_some()) {
            spawn.mode = ChildMode::Background;
        }
        if args.fork == Some(true) {
            spawn.conversation = Conversation::forked(&request.messages, request.size);
            spawn.profile.shares_prompt = args.agent.is_none();
        } else if args.attachments == Some(true) {
            let from_user = request.messages.iter().filter(|message| message.role == Role::User);
            spawn.images = from_user.clone().flat_map(|message| message.images.clone()).collect();
            spawn.documents =
                from_user.filter(|message| message.is_document()).map(|message| Message::clone(message)).collect();
            if spawn.images.is_empty() && spawn.documents.is_empty() {
                return Err(CallResult::error("This conversation has no attachments. Leave that argument out."));
            }
        }
        Ok(spawn)
    }

    /// A new task for a child that has ended. It is checked as the call that started that child was.
    pub fn following(call: &Call, profile: &ChildProfile, end: &ChildEnd, prompt: String) -> Box<Self> {
        let call = Call { name: profile.tool.clone(), ..call.part(1) };
        let mut spawn = Self::new(&call, &profile.skill, prompt);
        spawn.profile = profile.clone();
        spawn.conversation = Conversation::of(end.messages.clone(), end.size);
        spawn
    }

    pub fn in_new_worktree(mut self: Box<Self>, wants_new_worktree: bool) -> Box<Self> {
        self.wants_new_worktree = wants_new_worktree;
        self
    }

    /// Goes on in the worktree of an earlier child, if that had one.
    pub fn in_worktree_of(mut self: Box<Self>, earlier: &Child) -> Box<Self> {
        self.profile.worktree.clone_from(&earlier.worktree);
        self
    }

    pub fn answering_in(mut self: Box<Self>, schema: Value) -> Box<Self> {
        self.output_schema = Some(schema);
        self
    }

    /// Names the skills of the children that will follow, so that a resume has them as they are now.
    pub fn followed_by(mut self: Box<Self>, later_skills: Vec<String>) -> Box<Self> {
        self.later_skills = later_skills;
        self
    }

    /// The call's result: the child's answer, or word that it has started in the background.
    pub async fn answer(mut self: Box<Self>, parent: &Agent<'_>) -> Result<CallResult, CallResult> {
        if self.mode == ChildMode::Foreground {
            return self.run(parent).await.map(|child| CallResult::ok(child.content));
        }
        let number = self.call.address.rsplit('/').next().unwrap_or_default();
        let name = self.profile.name.get_or_insert(format!("{}-{number}", self.profile.skill)).clone();
        let child = Box::pin(self.admit(parent)).await?;
        child.frame.run.mail.open(&child.frame.address, child.frame.stop.clone().unwrap_or_default());
        // The channel is open for as long as any frame works.
        let _ = parent.tree.background.unbounded_send(child);
        Ok(CallResult::ok(format!(
            "'{name}' works in the background, and its report will come as a message. \
             If you have nothing else to do until then, say so, and you will be woken."
        )))
    }

    /// `Err` is a refusal, or a child that ended early.
    pub async fn run(self: Box<Self>, parent: &Agent<'_>) -> Result<Child, CallResult> {
        let child = Box::pin(self.admit(parent)).await?;
        parent.leave_seat();
        let (answer, waiting) = child.run(parent.tree).await;
        lock(&parent.waiting).extend(waiting);
        answer
    }

    async fn admit(mut self: Box<Self>, parent: &Agent<'_>) -> Result<Box<ChildRun>, CallResult> {
        let frame = self.admitted_frame(parent).await?;
        if let Some(tier) = self.profile.model.as_ref().filter(|tier| !parent.frame.knows_tier(tier))
            && lock(&parent.tree.missing_tiers).insert(tier.clone())
        {
            let message = format!(
                "no model is set for '{tier}', so children that ask for it have their caller's: name one under [models]"
            );
            parent.frame.emit(|| EventKind::Notice { message });
        }
        let is_in_background = self.mode == ChildMode::Background;
        let mut known = None;
        if is_in_background || parent.can_follow_up() {
            known = Some(lock(&parent.children).add(&frame.address, self.profile.clone(), is_in_background));
        }
        let parents_system = lock(&parent.last_request).as_ref().map(|request| request.system.clone());
        let Self { profile, conversation, prompt, images, documents, .. } = *self;
        let task = Task { prompt, images, documents, system: parents_system.filter(|_| profile.shares_prompt) };
        Ok(Box::new(ChildRun { frame, parent: parent.frame.address.clone(), profile, conversation, task, known }))
    }

    async fn admitted_frame(&mut self, parent: &Agent<'_>) -> Result<Arc<Frame>, CallResult> {
        let address = &self.call.address;
        self.profile.skill = parent.frame.plan.own_name(&self.profile.skill);
        let spec = ChildSpec {
            mode: self.mode,
            name: self.profile.name.clone(),
            model: self.profile.model.clone(),
            tool: self.call.name.clone(),
            skill: self.profile.skill.clone(),
            output_schema: self.output_schema.take(),
            worktree: None,
            remnant: None,
        };
        parent.admit(&self.call, ControlKind::Spawn(spec.clone()), std::mem::take(&mut self.later_skills)).await?;
        let frame = parent.frame.child(address.clone(), spec.clone())?;

        let is_isolated = frame.plan.skills.whole.skill.isolation == Some(Isolation::Worktree);
        if self.profile.worktree.is_none() && (self.wants_new_worktree || is_isolated) {
            self.profile.worktree = Some(create_worktree(parent, address).await?);
        }
        let Some(Worktree { path, .. }) = &self.profile.worktree else { return Ok(frame) };
        parent.frame.child(address.clone(), ChildSpec { worktree: Some(path.clone()), ..spec })
    }
}

/// Makes the worktree with an ordinary call, so that the parent's grant and the policy decide.
async fn create_worktree(parent: &Agent<'_>, child: &Address) -> Result<Worktree, CallResult> {
    let run_id = &*parent.frame.run.id;
    let mut run: String = run_id.chars().filter(char::is_ascii_alphanumeric).take(16).collect();
    if run != run_id {
        run += &format!("-{:08x}", crc32fast::hash(run_id.as_bytes()));
    }
    let name = format!("{run}-{}", child.replace('/', "-"));
    let worktree = Worktree { branch: format!("rolecast/{name}"), path: format!(".worktrees/{name}") };
    let arguments = json!({ "command": "create", "branch": worktree.branch, "path": worktree.path });
    let made = parent.call(Call::new(child.part(0), "git_worktree", arguments)).await;
    if made.status == CallStatus::Ok { Ok(worktree) } else { Err(made) }
}
