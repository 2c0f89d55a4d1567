"""The protocol's types. sdk/generate writes them from protocol.json: do not edit."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypeAlias, TypedDict

if TYPE_CHECKING:
    from ._host import Tool


class Activation(TypedDict):
    """
    A skill that names a hook is starting.
    """

    activation: int
    """
    Tells this activation's tools from their namesakes.
    """
    hook: str
    skill: str
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """


class AnswerChange(TypedDict):
    """
    What middleware says to an answer.
    """

    sendBack: NotRequired[str | None]
    """
    Makes the frame go on, with this text as the user's next message.
    """


Approval: TypeAlias = Literal["once", "forRun", "no", "wait"]
"""
The answer to an [`ApprovalRequest`].
"""


class ApproveSkillParams(TypedDict):
    """
    Approves what a skill or a plugin declares, in this workspace and until its files change.
    """

    name: str
    revoke: NotRequired[bool]
    """
    Takes the approval back.
    """


class Attachment(TypedDict):
    """
    A picture, a PDF or a text that comes with the prompt. Its kind is told from its bytes.
    """

    name: str
    """
    What the model is told that it is called.
    """
    data: str
    """
    The file's bytes, in base64.
    """


class CallProgressEvent(TypedDict):
    """
    How far a call has come, such as the last lines of a command. It replaces the text that came before.
    """

    type: Literal["callProgress"]
    call: str
    text: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class CallStartedEvent(TypedDict):
    """
    The model called a tool.
    """

    type: Literal["callStarted"]
    call: str
    name: str
    arguments: Any
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


CallStatus: TypeAlias = Literal["ok", "error", "denied"]
"""
How a tool call went.
"""


class CallbackOrigin(TypedDict):
    """
    What the parameters of every callback have besides their own.
    """

    requestId: int
    """
    The id of the client's request whose run makes the callback.
    """


class Caller(TypedDict):
    """
    Who a run is for.
    """

    id: str
    role: NotRequired[str | None]
    """
    A policy from `roles` that is checked as well. The default is the session's role.
    """
    credentials: NotRequired[dict[str, str]]
    """
    Secrets for the config's hooks. They are never stored, and are blanked out of all that tools return.
    """


class CancelParams(TypedDict):
    """
    Stops a request that the sender made.
    """

    id: int


class ChangesParams(TypedDict):
    """
    Names the run whose changes `diff` shows or `undo` takes back.
    """

    runId: str
    caller: NotRequired[Caller | None]
    """
    The caller that started the run.
    """


class CheckOutputParams(TypedDict):
    """
    An answer that meets the output schema. An error from the client is a complaint, which the model reads.
    """

    output: Any


class CompactedEvent(TypedDict):
    """
    Earlier messages were replaced by a summary.
    """

    type: Literal["compacted"]
    messagesBefore: int
    messagesAfter: int
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class ConfigHook(TypedDict):
    """
    A hook that starts MCP servers with the caller's credentials.
    """

    skills: list[str]
    """
    The paths of the skills that may use it.
    """
    servers: dict[str, Any]
    """
    The servers, by name.
    """


class ContextChange(TypedDict):
    """
    What middleware adds to a task or a request.
    """

    context: NotRequired[str | None]
    """
    A message for the model, which stays in the conversation.
    """


class CreditParams(TypedDict):
    """
    Lets a request send more events.
    """

    id: int
    events: int


Decision: TypeAlias = Literal["allow", "ask", "deny"]
"""
What a policy says of a call.
"""


class Declared(TypedDict):
    """
    What a skill or a plugin declares, each as a line for a person.
    """

    name: str
    approved: bool
    """
    Whether it is approved as its files now stand.
    """
    tools: list[str]
    """
    The rules that would run unasked.
    """
    hosts: list[str]
    """
    The hosts that its commands would reach unasked.
    """
    secrets: list[str]
    """
    The environment variables that its commands would get.
    """
    packages: list[str]
    """
    The rules with which it can install packages.
    """
    hooks: list[str]
    servers: list[str]
    """
    The MCP servers that it starts.
    """


class DeclaredParams(TypedDict):
    """
    Asks what a skill or a plugin declares.
    """

    name: str


Effort: TypeAlias = Literal["low", "medium", "high", "max"]
"""
How hard a model thinks before it answers.
"""


class Ending1(TypedDict):
    """
    The model gave its answer.
    """

    status: Literal["done"]


class Ending5(TypedDict):
    """
    It was cancelled.
    """

    status: Literal["cancelled"]


ErrorKind: TypeAlias = Literal[
    "invalid",
    "notFound",
    "forbidden",
    "busy",
    "conflict",
    "auth",
    "rateLimit",
    "overflow",
    "unavailable",
    "other",
]
"""
What sort of error something is. A server can choose its status code from this.
"""


EventType: TypeAlias = Literal[
    "frameStarted",
    "modelAsked",
    "text",
    "reasoning",
    "textWithdrawn",
    "modelReplied",
    "callStarted",
    "callProgress",
    "decided",
    "callEnded",
    "messageReceived",
    "handedOff",
    "todosChanged",
    "skillLoaded",
    "skillCreated",
    "compacted",
    "notice",
    "remark",
    "frameEnded",
    "runEnded",
]
"""
The `type` of an event.
"""


class Example(TypedDict):
    """
    A demonstration.
    """

    input: str
    """
    A request.
    """
    output: str
    """
    A good answer to it.
    """


class FailureData(TypedDict):
    """
    What a program can act on in an error.
    """

    kind: ErrorKind


class FollowOptions(TypedDict):
    """
    How to follow a run.
    """

    caller: NotRequired[Caller | None]
    """
    The caller that started the run.
    """
    events: NotRequired[list[EventType] | None]
    """
    The types of event to send. The default is all.
    """
    traceparent: NotRequired[str | None]
    """
    For a run on workers, the W3C id of the span that its spans go under.
    """


class FollowParams(TypedDict):
    """
    Streams a stored run's events from its start. Cancelling this request does not cancel the run.
    """

    runId: str
    options: NotRequired[FollowOptions]
    window: int


class ForgetParams(TypedDict):
    """
    Erases a caller's runs, conversations and skill files.
    """

    caller: str
    """
    The caller's id.
    """


class FrameStartedEvent(TypedDict):
    """
    A skill was activated on a task.
    """

    type: Literal["frameStarted"]
    depth: int
    model: str
    task: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


HandedOffEvent = TypedDict(
    "HandedOffEvent",
    {
        "type": Literal["handedOff"],
        "from": str,
        "reason": NotRequired[str | None],
        "runId": str,
        "frame": str,
        "skill": str,
        "recalled": NotRequired[bool],
    },
)


class HistoryParams(TypedDict):
    """
    Asks for the messages of a stored conversation.
    """

    conversation: str
    caller: NotRequired[Caller | None]
    """
    The caller that it belongs to.
    """


class Hit(TypedDict):
    """
    A skill that matches a query.
    """

    name: str
    description: str
    score: float
    """
    Higher is better.
    """


class HostHook(TypedDict):
    """
    An `onActivate` hook that the client runs.
    """

    name: str
    skills: NotRequired[list[str]]
    """
    Paths of the skills that may use it, besides the inline ones.
    """


class HostTool(TypedDict):
    """
    A tool that the client runs.
    """

    name: str
    description: str
    parameters: dict[str, Any]
    """
    The JSON Schema that a call's arguments are checked against.
    """
    needsConfirmation: NotRequired[bool]
    """
    Calls ask for approval, unless the policy allows them.
    """
    ordered: NotRequired[bool]
    """
    It changes state, so a call runs alone, in its place among those of its reply.
    """
    idempotent: NotRequired[bool]
    """
    It is safe to call again when a crash left a call's outcome unknown.
    """
    timeout: NotRequired[float | None]
    """
    Seconds for one call. The default is 600.
    """
    givesOutput: NotRequired[bool]
    """
    Its results are `ToolOutput`s, which can hold pictures.
    """
    outline: NotRequired[dict[str, Any] | None]
    """
    A looser JSON Schema. Arguments that meet only this one go to `checkArguments`, which decides on them.
    """


class Image(TypedDict):
    """
    A PNG, JPEG, GIF or WebP picture.
    """

    mediaType: NotRequired[str | None]
    """
    Such as `image/png`. A client need not give it, since it is told from the bytes.
    """
    data: str
    """
    The file's bytes, in base64.
    """


Isolation: TypeAlias = Literal["worktree"]
"""
How a child is kept apart from its parent's files.
"""


Kind: TypeAlias = Literal["instruction", "persona", "tool"]
"""
How a skill joins a frame.
"""


Layer: TypeAlias = Literal["grant", "direct", "policy", "role", "delegate", "workspace", "project"]
"""
Where an objection comes from.
"""


Limit: TypeAlias = Literal[
    "steps",
    "depth",
    "spawns",
    "calls",
    "tokens",
    "cost",
    "timeout",
    "output",
    "context",
    "answer",
    "repeats",
]
"""
The limit that ended a frame.
"""


MessageReceivedEvent = TypedDict(
    "MessageReceivedEvent",
    {
        "type": Literal["messageReceived"],
        "from": str,
        "text": str,
        "runId": str,
        "frame": str,
        "skill": str,
        "recalled": NotRequired[bool],
    },
)


MiddlewareStep: TypeAlias = Literal[
    "beforeTask", "beforeAnswer", "beforeModel", "afterModel", "beforeTool", "afterTool"
]
"""
A callback that a middleware answers.
"""


class ModelAskedEvent(TypedDict):
    """
    The frame asks its model.
    """

    type: Literal["modelAsked"]
    ask: int
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class NoticeEvent(TypedDict):
    """
    Something that the operator should know.
    """

    type: Literal["notice"]
    message: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class Objection(TypedDict):
    """
    One reason why a call cannot simply run.
    """

    layer: Layer
    decision: Decision
    subject: str
    """
    The part of the call that it objects to, as a rule.
    """
    rule: NotRequired[str | None]
    """
    The rule that matched, if one did.
    """
    reason: str
    """
    The cause, in words.
    """
    remedy: NotRequired[str | None]
    """
    The option of the command that would lift it.
    """


class OfferedTool(TypedDict):
    """
    A tool, as a model sees it.
    """

    name: str
    description: str
    parameters: dict[str, Any]


OnAsk: TypeAlias = Literal["refuse", "wait"]
"""
What a call that needs approval does, in place of asking the approver.
"""


class OpenResult(TypedDict):
    """
    The server's versions.
    """

    protocol: int
    version: str


class Policy(TypedDict):
    """
    Permission rules. `deny` beats `ask`, which beats `allow`, which beats the default.
    """

    allow: NotRequired[list[str]]
    """
    Calls that run unasked.
    """
    ask: NotRequired[list[str]]
    """
    Calls that need approval.
    """
    deny: NotRequired[list[str]]
    """
    Calls that never run.
    """
    default: NotRequired[Decision | None]
    """
    The decision for calls that no rule matches.
    """


class QuestionOption(TypedDict):
    """
    An answer that a question offers.
    """

    label: str
    """
    The answer.
    """
    description: NotRequired[str | None]
    """
    What it means.
    """


class ReasoningEvent(TypedDict):
    """
    More of the model's reasoning or commentary, which is not part of the answer.
    """

    type: Literal["reasoning"]
    text: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class RedoParams(TypedDict):
    """
    Names the run whose undo `redo` reverses.
    """

    runId: str
    files: NotRequired[list[str] | None]
    """
    Only these files or folders, as `undo` named them.
    """
    caller: NotRequired[Caller | None]
    """
    The caller that started the run.
    """


class ReleaseParams(TypedDict):
    """
    An activation's tools will not be called again.
    """

    activation: int


class RemarkEvent(TypedDict):
    """
    Words for the user that are no warning, such as a hook's `systemMessage`.
    """

    type: Literal["remark"]
    message: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class RemoveSkillParams(TypedDict):
    """
    Takes a skill from the runs that start from now on.
    """

    name: str
    owner: NotRequired[str | None]
    """
    The id of its owner, if it has one.
    """


class ResultChange(TypedDict):
    """
    What middleware changes in a call's result.
    """

    status: NotRequired[CallStatus | None]
    content: NotRequired[str | None]
    images: NotRequired[list[Image] | None]


class ResultStep(TypedDict):
    """
    A tool call with its result.
    """

    middleware: int
    """
    The middleware's position in the session's list, from 0.
    """
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    frame: str
    """
    The frame's address. The root's is `0`.
    """
    skill: str
    call: str
    """
    The call's address.
    """
    name: str
    arguments: Any
    """
    The arguments, or their text if that is not JSON.
    """
    status: CallStatus
    content: str
    images: list[Image]


class RunsParams(TypedDict):
    """
    Lists stored runs, latest first.
    """

    caller: NotRequired[str | None]
    """
    Only the runs of the caller with this id. The default is those of the `caller` setting, or else all.
    """
    conversation: NotRequired[str | None]
    """
    Only the turns of this conversation.
    """
    limit: NotRequired[int | None]
    """
    No more than this many.
    """


Scope: TypeAlias = Literal["builtin", "user", "workspace", "run"]
"""
Where a skill is registered. Of two skills with one name, the one in the later scope wins.
"""


class SearchParams(TypedDict):
    """
    Finds skills by what they are for.
    """

    query: str
    limit: NotRequired[int | None]
    """
    The default is 10.
    """


class SendParams(TypedDict):
    """
    Steers a run at work. The root frame reads the message before its next request.
    """

    runId: str
    message: str
    caller: NotRequired[Caller | None]
    """
    With it, another caller's run is refused.
    """


class Settings(TypedDict):
    """
    The command's flags and the config's tables.
    """

    model: NotRequired[str | None]
    """
    PROVIDER:NAME, such as anthropic:NAME, ollama:NAME or local:NAME, or a name from [models]
    """
    base_url: NotRequired[str | None]
    """
    The model's server, as that provider's own SDK takes it
    """
    effort: NotRequired[Effort | None]
    """
    How hard models think, where a skill does not say [default: the model's own]
    """
    skill: NotRequired[list[str]]
    """
    A skill to activate; several compose
    """
    skills_dir: NotRequired[list[str]]
    """
    One more folder of skills
    """
    no_builtins: NotRequired[bool | None]
    """
    Leave out the built-in skills
    """
    mcp_config: NotRequired[list[str]]
    """
    A file of MCP servers, in the usual mcpServers JSON
    """
    allow: NotRequired[list[str]]
    """
    Run matching calls unasked, as in 'bash(cargo *)' or 'edit(src/**)'
    """
    allow_for: NotRequired[list[str]]
    """
    Like --allow, for one skill's frames alone
    """
    ask: NotRequired[list[str]]
    """
    Ask before matching calls; beats --allow
    """
    deny: NotRequired[list[str]]
    """
    Refuse matching calls; beats --ask and --allow
    """
    default: NotRequired[Decision | None]
    """
    For calls that no rule matches [default: reading and skills are allowed, the rest asks]
    """
    direct: NotRequired[list[str]]
    """
    Narrow the root frame alone; 'Skill(*)' lets it act only through skills
    """
    grant: NotRequired[list[str]]
    """
    Add to what a skill declares
    """
    role: NotRequired[str | None]
    """
    Also check the policy of this name from [roles]
    """
    on_ask: NotRequired[OnAsk | None]
    """
    What a call that asks does [default: prompt at a terminal, else refuse]
    """
    add_dir: NotRequired[list[str]]
    """
    Let tools read and write one more folder
    """
    env: NotRequired[list[str]]
    """
    Pass an environment variable to commands
    """
    net: NotRequired[bool | None]
    """
    Give commands the whole network; --allow 'net(HOST)' opens one host
    """
    no_sandbox: NotRequired[bool | None]
    """
    Run commands with all of your own access
    """
    caller: NotRequired[str | None]
    """
    Who the run is for, as hooks and owned skills see it
    """
    credential: NotRequired[list[str]]
    """
    Give hooks a credential, from an environment variable
    """
    max_steps: NotRequired[int | None]
    """
    Model calls of one frame [default: 50]
    """
    max_depth: NotRequired[int | None]
    """
    How deep delegates nest [default: 3]
    """
    max_spawns: NotRequired[int | None]
    """
    Child frames of the run [default: 100]
    """
    max_calls: NotRequired[int | None]
    """
    Model calls of the run [default: 500]
    """
    max_parallel: NotRequired[int | None]
    """
    Model and tool calls at once [default: 16]
    """
    max_tokens: NotRequired[int | None]
    """
    Tokens of the run
    """
    max_cost: NotRequired[float | None]
    """
    Cost of the run, in US dollars or by the config's [prices]
    """
    timeout: NotRequired[float | timedelta | None]
    """
    Time of the run: seconds, or as in 90s, 10m, 2h
    """
    temporal: NotRequired[str | None]
    """
    Run on the workers of this Temporal server
    """
    temporal_folder: NotRequired[str | None]
    """
    The folder that clients and workers share [default: $ROLECAST_HOME/temporal]
    """
    temporal_namespace: NotRequired[str | None]
    """
    [default: default]
    """
    temporal_queue: NotRequired[str | None]
    """
    [default: rolecast]
    """
    temporal_cert: NotRequired[str | None]
    """
    A client certificate, in PEM form
    """
    temporal_key: NotRequired[str | None]
    """
    The private key of that certificate
    """
    temporal_ca: NotRequired[str | None]
    """
    The certificate of the authority that signed the server's
    """
    journal: NotRequired[str | None]
    """
    The journal: a file's path, or a postgres:// URL [default: journal/runs.db in ROLECAST_HOME]
    """
    no_journal: NotRequired[bool | None]
    """
    Keep no record of the run, which then cannot be resumed
    """
    search_engine: NotRequired[str | None]
    """
    For web_search: duckduckgo, brave, tavily, or the URL of a SearXNG server
    """
    models: NotRequired[dict[str, Any]]
    """
    Names for models: each is another name, a list of fallbacks, or a table
    """
    prices: NotRequired[dict[str, dict[str, float]]]
    """
    The price of a million tokens, by PROVIDER:NAME
    """
    roles: NotRequired[dict[str, Policy]]
    """
    Policies that hold for the callers who have that role
    """
    tool_aliases: NotRequired[dict[str, str]]
    """
    Other names for tools
    """
    mcp_servers: NotRequired[dict[str, Any]]
    """
    MCP servers, by name
    """
    hooks: NotRequired[dict[str, ConfigHook]]
    """
    Hooks that start MCP servers with the caller's credentials
    """
    registries: NotRequired[dict[str, str]]
    """
    The folders or URLs of package registries, by name
    """
    publishers: NotRequired[dict[str, str]]
    """
    The public keys that packages must be signed with, by name
    """


class SkillCreatedEvent(TypedDict):
    """
    The frame made or installed a skill.
    """

    type: Literal["skillCreated"]
    name: str
    scope: Scope
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class SkillLoadedEvent(TypedDict):
    """
    A skill's instructions joined the frame.
    """

    type: Literal["skillLoaded"]
    name: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class SkillsParams(TypedDict):
    """
    Lists the skills that a caller can see.
    """

    caller: NotRequired[Caller | None]


class Skipped(TypedDict):
    """
    A path that is left as it is.
    """

    path: str
    """
    The path, or `.` if it is not known.
    """
    reason: str
    """
    Why.
    """


class StopParams(TypedDict):
    """
    Cancels a run that is at work, waits on a person or was interrupted, and waits for its end.
    """

    runId: str
    caller: NotRequired[Caller | None]
    """
    With it, another caller's run is refused.
    """


class SuggestedRules(TypedDict):
    """
    Rules that would let a call run unasked, and others like it.
    """

    allow: list[str]
    """
    For the `allow` setting, such as `bash(cargo test *)`.
    """
    grant: list[str]
    """
    For the `grant` setting, as `SKILL=RULE`.
    """


class Swarm(TypedDict):
    """
    The size of a team of one skill.
    """

    default: NotRequired[int | None]
    """
    How many workers `run_team` starts.
    """
    max: NotRequired[int | None]
    """
    How many of the skill's frames may run at once.
    """


class TextEvent(TypedDict):
    """
    More of the reply's text.
    """

    type: Literal["text"]
    text: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class TextWithdrawnEvent(TypedDict):
    """
    The reply's text so far is void: the request failed and is being made again.
    """

    type: Literal["textWithdrawn"]
    reason: str
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


TodoStatus: TypeAlias = Literal["pending", "in_progress", "completed"]
"""
How far a step of a plan is.
"""


class ToolCall(TypedDict):
    """
    A model's request to call a tool.
    """

    id: NotRequired[str | None]
    """
    Pairs the call with its result. A call that has none is given one.
    """
    name: str
    arguments: NotRequired[Any]
    """
    An object, or the model's text if that is no JSON object.
    """


class ToolChange(TypedDict):
    """
    What middleware changes in a call.
    """

    arguments: NotRequired[dict[str, Any] | None]
    ask: NotRequired[str | None]
    """
    Makes the call need approval, for this reason.
    """
    context: NotRequired[str | None]
    """
    Text for the model to read after the result.
    """


class ToolExample(TypedDict):
    """
    A sample call.
    """

    tool: str
    """
    The tool's name.
    """
    description: NotRequired[str]
    """
    What the call achieves.
    """
    example: Any
    """
    The call, as text or as its arguments.
    """


class ToolOutput(TypedDict):
    """
    A tool's result, with pictures.
    """

    content: NotRequired[Any]
    """
    A string reaches the model as it is, and any other value as JSON.
    """
    images: NotRequired[list[Image]]


class ToolParams(TypedDict):
    """
    A call of a host tool. For `tool`, it has passed the permission check.
    """

    activation: int
    """
    The activation that supplied the tool, or 0 for one of the session's.
    """
    ofRun: bool
    """
    Set if the tool is from the request's own `tools`.
    """
    delegate: NotRequired[str | None]
    """
    The delegate, if the tool is from the `tools` of one.
    """
    name: str
    arguments: Any
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    runId: str
    call: str
    """
    The call's address in the run.
    """
    idempotencyKey: str
    """
    Names this call among all runs, and stays the same if it is made again.
    """
    metadata: dict[str, Any]
    """
    The run's `metadata`.
    """


class ToolStep(TypedDict):
    """
    A tool call. Its arguments are not checked yet.
    """

    middleware: int
    """
    The middleware's position in the session's list, from 0.
    """
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    frame: str
    """
    The frame's address. The root's is `0`.
    """
    skill: str
    call: str
    """
    The call's address.
    """
    name: str
    arguments: Any
    """
    The arguments, or their text if that is not JSON.
    """


class Undone(TypedDict):
    """
    What an undo or a redo did.
    """

    files: list[str]
    """
    The files whose changes were taken back, or made again.
    """
    skipped: list[Skipped]
    """
    The changes that stay.
    """
    ignored: list[str]
    """
    The ignored files and folders that the run's commands made or removed. They stay as they are.
    """
    kept: NotRequired[str | None]
    """
    The folder with a copy of each file that was replaced or removed, if there was one.
    """


class Usage(TypedDict):
    """
    Tokens spent.
    """

    inputTokens: int
    """
    Tokens read, cached ones included.
    """
    outputTokens: int
    """
    Tokens written.
    """
    cachedTokens: NotRequired[int]
    """
    The input tokens that came from a cache.
    """
    cost: NotRequired[float | None]
    """
    The price of these tokens, where the model has prices.
    """


class Verdict(TypedDict):
    """
    The outcome of the permission check.
    """

    decision: Decision
    objections: list[Objection]
    """
    The objections that have that decision.
    """


class ActivateResult(TypedDict):
    """
    What a hook gives its frame.
    """

    tools: NotRequired[list[HostTool]]
    conceal: NotRequired[list[str]]
    """
    Secrets to blank out of all that tools return in this run.
    """


class Answer(TypedDict):
    """
    What a person says to a call that waits.
    """

    call: NotRequired[str | None]
    """
    The `call` of the request. An approval that names none holds only until the run has had an answer.
    """
    decision: NotRequired[Approval | None]
    """
    Whether the call may run. `no` also declines a question.
    """
    reason: NotRequired[str | None]
    """
    Why. The model reads this.
    """
    arguments: NotRequired[Any]
    """
    The arguments that the call is to run with, in place of its own. They are checked against the rules.
    """
    text: NotRequired[str | None]
    """
    The answer to a question.
    """


class ApprovalRequest(TypedDict):
    """
    A call that the policy wants somebody to approve.
    """

    runId: str
    """
    The run.
    """
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    call: str
    """
    Names the request in an answer. It is the call's address, with a count if that call has asked before.
    """
    skill: str
    """
    The skill that makes it.
    """
    name: str
    """
    The tool.
    """
    arguments: Any
    """
    Its arguments.
    """
    preview: NotRequired[str | None]
    """
    The command or the diff, where the tool has one to show.
    """
    objections: list[Objection]
    """
    Why it needs approval.
    """
    exact: NotRequired[bool]
    """
    Set if an approval for the run would cover only later calls that show the very same, as for a shell line.
    """
    suggested: NotRequired[SuggestedRules | None]
    """
    Rules that would let this call and others like it run unasked, if there are sensible ones.
    """


class CallRecord(TypedDict):
    """
    One tool call of a run.
    """

    frame: str
    """
    The path of the frame that made it: `0` is the root, and `0/2` the child of its second call.
    """
    skill: str
    """
    That frame's skill.
    """
    name: str
    """
    The tool.
    """
    arguments: Any
    """
    The arguments, after any change by middleware, or their text if that was not JSON.
    """
    status: CallStatus


class Changes(TypedDict):
    """
    What a run changed in the workspace.
    """

    files: list[str]
    """
    The files that it made, changed or removed.
    """
    diff: str
    """
    Their changes in git's form, with secrets blanked.
    """
    skipped: list[Skipped]
    """
    The changes that cannot be shown or undone.
    """
    ignored: list[str]
    """
    The ignored files and folders that its commands made or removed. Changes inside those are not known.
    """


class DecidedEvent(TypedDict):
    """
    The permission check decided. `approval` is the answer, if somebody was asked.
    """

    type: Literal["decided"]
    call: str
    name: str
    verdict: Verdict
    approval: NotRequired[Approval | None]
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class Delegate(TypedDict):
    """
    A skill that the root can delegate to. Its settings hold wherever the run starts that skill.
    """

    name: str
    """
    The skill's name.
    """
    tools: NotRequired[list["Tool[..., Any]"] | None]
    """
    Tools for it and its children, in place of all others.
    """
    maxSteps: NotRequired[int | None]
    """
    Lowers its limit on model calls.
    """
    policy: NotRequired[Policy | None]
    """
    Narrows the policy for it and its children.
    """
    model: NotRequired[str | None]
    """
    Its own model, as `PROVIDER:NAME` or an alias.
    """
    baseUrl: NotRequired[str | None]
    """
    The server of that model.
    """
    apiKey: NotRequired[str | None]
    """
    The key for that model.
    """
    effort: NotRequired[Effort | None]


class Ending2(TypedDict):
    """
    The model, a hook or the journal failed.
    """

    status: Literal["failed"]
    error: str
    """
    The cause and the remedy.
    """
    kind: NotRequired[ErrorKind]


class Ending3(TypedDict):
    """
    A limit stopped it.
    """

    status: Literal["limit"]
    limit: Limit


class Failure(TypedDict):
    """
    A JSON-RPC error.
    """

    code: int
    message: str
    data: NotRequired[FailureData | None]
    """
    Every error from the server has it. An error from a client's callback needs none.
    """


class ModelMessage(TypedDict):
    """
    One entry of a conversation.
    """

    role: str
    """
    `user`, `assistant` or `tool`.
    """
    content: str
    images: list[Image]
    calls: list[ToolCall]
    """
    The calls that an assistant's message makes.
    """
    callId: NotRequired[str | None]
    """
    The call that a tool's message answers.
    """
    isError: bool
    """
    Whether that call failed or was refused.
    """


class ModelRepliedEvent(TypedDict):
    """
    The reply is whole. It is not the answer if it makes calls.
    """

    type: Literal["modelReplied"]
    ask: int
    content: str
    calls: int
    usage: Usage
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class ModelReply(TypedDict):
    """
    What a scripted model says. With no calls, it is the answer.
    """

    content: NotRequired[str]
    calls: NotRequired[list[ToolCall]]
    inputTokens: NotRequired[int]
    """
    The tokens that the request counts as having read.
    """
    outputTokens: NotRequired[int]
    """
    The tokens that it counts as having written.
    """


class ModelRequest(TypedDict):
    """
    What a model is sent.
    """

    system: str
    messages: list[ModelMessage]
    tools: list[OfferedTool]
    """
    The tools on offer.
    """
    outputSchema: NotRequired[dict[str, Any] | None]
    """
    The schema that the answer must meet, if there is one.
    """


class ModelStep(TypedDict):
    """
    A request that is about to go to a model.
    """

    middleware: int
    """
    The middleware's position in the session's list, from 0.
    """
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    frame: str
    """
    The frame's address. The root's is `0`.
    """
    skill: str
    isSummary: bool
    """
    Set if it asks for a summary, to make room in the model's context.
    """
    request: ModelRequest


class Question(TypedDict):
    """
    One question for a person. The answer is free text, whatever options there are.
    """

    question: str
    """
    The whole question.
    """
    header: NotRequired[str | None]
    """
    A short title.
    """
    options: NotRequired[list[QuestionOption]]
    """
    Answers to choose from.
    """
    multiSelect: NotRequired[bool]
    """
    Whether several may be chosen.
    """


class QuestionRequest(TypedDict):
    """
    A call that has questions for a person.
    """

    runId: str
    """
    The run.
    """
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    call: str
    """
    Names the request in an answer.
    """
    skill: str
    """
    The skill that asks.
    """
    questions: list[Question]
    """
    What it asks. One text answers all of them.
    """


class ReplyChange(TypedDict):
    """
    What middleware changes in a reply.
    """

    content: NotRequired[str | None]
    calls: NotRequired[list[ToolCall] | None]


class ReplyStep(TypedDict):
    """
    A model's reply.
    """

    middleware: int
    """
    The middleware's position in the session's list, from 0.
    """
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    frame: str
    """
    The frame's address. The root's is `0`.
    """
    skill: str
    isSummary: bool
    """
    Set if it is a summary, to make room in the model's context.
    """
    content: str
    calls: list[ToolCall]


class ResumeOptions(TypedDict):
    """
    How to resume a run.
    """

    answers: NotRequired[list[Answer]]
    """
    Answers to calls that the run is waiting for. Each names its call, so sending it twice is safe.
    """
    answer: NotRequired[Approval | None]
    """
    An answer that names no call. It can approve only the first call that a run waits for.
    """
    caller: NotRequired[Caller | None]
    """
    The caller that started the run.
    """
    events: NotRequired[list[EventType] | None]
    """
    The types of event that a stream gives. The default is all.
    """
    messages: NotRequired[bool]
    """
    Whether the result has `messages`, which `history` takes.
    """
    traceparent: NotRequired[str | None]
    """
    The W3C `traceparent` of the span that the run's spans go under.
    """
    delegates: NotRequired[list[str | Delegate]]
    """
    More skills that the root can delegate to, each by its name or with settings of its own.
    """
    tools: NotRequired[list["Tool[..., Any]"]]
    """
    Tools for this run alone, beside the session's.
    """
    check_output: NotRequired[bool]
    """
    Whether the client answers `checkOutput`, as the SDKs do for a typed answer.
    """
    check_replaces_schema: NotRequired[bool]
    """
    Whether `checkOutput` alone decides on any answer that is JSON, in place of the output schema.
    """
    model: NotRequired[str | None]
    """
    The run's own model, as `PROVIDER:NAME` or an alias.
    """
    base_url: NotRequired[str | None]
    """
    The server of that model. It never gets a key of the session's.
    """
    api_key: NotRequired[str | None]
    """
    The key for that model. It is never stored, so a resume needs the model and the key again.
    """
    effort: NotRequired[Effort | None]
    max_steps: NotRequired[int | None]
    """
    Model calls of one frame.
    """
    max_depth: NotRequired[int | None]
    """
    How deep frames nest.
    """
    max_spawns: NotRequired[int | None]
    """
    Child frames.
    """
    max_calls: NotRequired[int | None]
    """
    Model calls.
    """
    max_parallel: NotRequired[int | None]
    """
    Model and tool calls under way at once.
    """
    max_tokens: NotRequired[int | None]
    """
    Input and output tokens together.
    """
    max_cost: NotRequired[float | None]
    """
    Money, for models that have prices.
    """
    timeout: NotRequired[float | timedelta | None]
    """
    Seconds from the start or the resume.
    """


class ResumeParams(TypedDict):
    """
    Continues a run from the journal.
    """

    runId: str
    options: NotRequired[ResumeOptions]
    window: NotRequired[int | None]


class RunOptions(TypedDict):
    """
    How to run a prompt or a call.
    """

    skills: NotRequired[list[str] | None]
    """
    Names or paths of the skills to activate; several compose. The default is the session's `skill` setting.
    """
    auto_skill: NotRequired[bool]
    """
    Whether the model chooses more skills for the prompt, among the best hits of a search. It may choose none.
    """
    auto_skill_role: NotRequired[str | None]
    """
    A role, such as `reviewer`, whose skill is chosen first. It turns `autoSkill` on.
    """
    policy: NotRequired[Policy | None]
    """
    Narrows the session's policy for this run.
    """
    caller: NotRequired[Caller | None]
    output_schema: NotRequired[dict[str, Any] | None]
    """
    The JSON Schema that the answer must meet.
    """
    run_id: NotRequired[str | None]
    """
    Names the run, so that it can be resumed after a crash. The default is a random id.
    """
    conversation: NotRequired[str | None]
    """
    The id of a stored conversation, which the caller chooses. The run is its next turn, or its first.
    """
    after: NotRequired[str | None]
    """
    The id of the run whose conversation this one continues.
    """
    history: NotRequired[list[dict[str, Any]]]
    """
    Earlier messages to go on from: the `messages` of a result, or objects with a `role` and a `content`.
    """
    attachments: NotRequired[list[Attachment]]
    instructions: NotRequired[str | None]
    """
    Text for the end of the root's system prompt.
    """
    variables: NotRequired[dict[str, Any]]
    """
    Values for the skills' variables.
    """
    metadata: NotRequired[dict[str, Any]]
    """
    Values that tools get. They are stored with the run, and no model sees them.
    """
    events: NotRequired[list[EventType] | None]
    """
    The types of event that a stream gives. The default is all.
    """
    messages: NotRequired[bool]
    """
    Whether the result has `messages`, which `history` takes.
    """
    traceparent: NotRequired[str | None]
    """
    The W3C `traceparent` of the span that the run's spans go under.
    """
    delegates: NotRequired[list[str | Delegate]]
    """
    More skills that the root can delegate to, each by its name or with settings of its own.
    """
    tools: NotRequired[list["Tool[..., Any]"]]
    """
    Tools for this run alone, beside the session's.
    """
    check_output: NotRequired[bool]
    """
    Whether the client answers `checkOutput`, as the SDKs do for a typed answer.
    """
    check_replaces_schema: NotRequired[bool]
    """
    Whether `checkOutput` alone decides on any answer that is JSON, in place of the output schema.
    """
    model: NotRequired[str | None]
    """
    The run's own model, as `PROVIDER:NAME` or an alias.
    """
    base_url: NotRequired[str | None]
    """
    The server of that model. It never gets a key of the session's.
    """
    api_key: NotRequired[str | None]
    """
    The key for that model. It is never stored, so a resume needs the model and the key again.
    """
    effort: NotRequired[Effort | None]
    max_steps: NotRequired[int | None]
    """
    Model calls of one frame.
    """
    max_depth: NotRequired[int | None]
    """
    How deep frames nest.
    """
    max_spawns: NotRequired[int | None]
    """
    Child frames.
    """
    max_calls: NotRequired[int | None]
    """
    Model calls.
    """
    max_parallel: NotRequired[int | None]
    """
    Model and tool calls under way at once.
    """
    max_tokens: NotRequired[int | None]
    """
    Input and output tokens together.
    """
    max_cost: NotRequired[float | None]
    """
    Money, for models that have prices.
    """
    timeout: NotRequired[float | timedelta | None]
    """
    Seconds from the start or the resume.
    """


class RunParams(TypedDict):
    """
    Runs a prompt.
    """

    prompt: str
    options: NotRequired[RunOptions]
    window: NotRequired[int | None]
    """
    Asks for events, and says how many may be sent before the first `credit`.
    """


class RunSummary(TypedDict):
    """
    A line of the list of runs.
    """

    runId: str
    """
    The run.
    """
    status: str
    """
    An ending's status, or else `running` or `interrupted`.
    """
    beganMs: int
    """
    When it began, in milliseconds since 1970.
    """
    prompt: str
    """
    The start of its prompt.
    """
    skills: list[str]
    """
    The root's skills.
    """
    caller: NotRequired[str | None]
    """
    The id of who it was for.
    """
    after: NotRequired[str | None]
    """
    The run whose conversation it continues.
    """
    conversation: NotRequired[str | None]
    """
    The id of the conversation that it is a turn of.
    """
    usage: NotRequired[Usage | None]
    """
    Its tokens, once it has ended.
    """


class SkillDefinition(TypedDict):
    """
    A role that a model takes on: a prompt, and the names of the tools and skills that it may use.

    It is pure data. Defining or loading one runs no code.
    """

    name: str
    """
    Unique in a catalog.
    """
    description: str
    """
    What the skill does and when to use it.
    """
    systemPrompt: str
    """
    The instructions.
    """
    examples: NotRequired[list[Example]]
    """
    Demonstrations shown to the model.
    """
    tools: NotRequired[list[str] | None]
    """
    Tools that must exist at activation. An empty list grants nothing, and an absent one inherits.
    """
    delegates: NotRequired[list[str]]
    """
    Skills that become `delegate_<name>` tools.
    """
    handoffs: NotRequired[list[str]]
    """
    Skills that become `handoff_<name>` tools, through which they take over the conversation.
    """
    temperature: NotRequired[float | None]
    """
    Advisory: dropped for a model that refuses it.
    """
    metadata: NotRequired[dict[str, Any]]
    """
    Opaque data, and the front-matter keys that have no field here.
    """
    onActivate: NotRequired[str | None]
    """
    The name of a hook that returns tools bound to the caller's credentials.
    """
    allowedTools: NotRequired[list[str] | None]
    """
    Rules for what the skill may call. An empty list grants nothing, and an absent one inherits.
    """
    disallowedTools: NotRequired[list[str]]
    """
    Rules taken out of the grant.
    """
    kind: NotRequired[Kind]
    requires: NotRequired[list[str]]
    """
    Prerequisite skills, each composed in once.
    """
    model: NotRequired[str | None]
    """
    A tier or alias. One that the runtime does not map means the caller's model.
    """
    maxSteps: NotRequired[int | None]
    """
    A lower step limit for this skill's frames.
    """
    mcpServers: NotRequired[dict[str, Any]]
    """
    MCP servers by name, in the usual `mcpServers` form.
    """
    swarm: NotRequired[Swarm | None]
    """
    How many frames of this skill a team starts, and how many may run at once.
    """
    variables: NotRequired[dict[str, Any]]
    """
    Context values, rendered into the prompt.
    """
    toolExamples: NotRequired[list[ToolExample]]
    """
    Sample calls, rendered into the prompt.
    """
    outputSchema: NotRequired[Any]
    """
    The JSON Schema that the final answer must meet.
    """
    modelInvocable: NotRequired[bool]
    """
    When false, the skill is hidden from the model and refused through `Skill`.
    """
    title: NotRequired[str | None]
    """
    A name for people.
    """
    version: NotRequired[str | None]
    """
    The skill's own version.
    """
    tags: NotRequired[list[str]]
    """
    Words for search.
    """
    category: NotRequired[str | None]
    """
    A group for people and search.
    """
    whenToUse: NotRequired[str | None]
    """
    Follows the description in the listing and in search.
    """
    arguments: NotRequired[list[str] | None]
    """
    Names for the words of the task, in order. Even an empty list turns on `$0` and `$1` in the prompt.
    """
    argumentHint: NotRequired[str | None]
    """
    Shows people what to pass, as in `[file] [format]`. It also turns on `$0` and `$1` in the prompt.
    """
    preloads: NotRequired[list[str]]
    """
    The prerequisites that are skipped when missing. Each must be in `requires` too.
    """
    hooks: NotRequired[Any]
    """
    Hooks in Claude Code's form. They run once the skill is approved or trusted.
    """
    isolation: NotRequired[Isolation | None]
    """
    Where the skill works when it runs as a child. If absent, it shares its parent's workspace.
    """
    effort: NotRequired[Effort | None]
    """
    How hard the model thinks in this skill's frames. Advisory: dropped for a model that refuses it.
    """
    network: NotRequired[list[str] | None]
    """
    The only hosts that its commands may ask for, such as `*.github.com`. If absent, they may ask for any.
    """
    secrets: NotRequired[list[str]]
    """
    The environment variables that its commands need.
    """


class TaskStep(TypedDict):
    """
    A task that a frame is about to begin.
    """

    middleware: int
    """
    The middleware's position in the session's list, from 0.
    """
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    frame: str
    """
    The frame's address. The root's is `0`.
    """
    skill: str
    task: str
    earlier: list[ModelMessage]
    """
    The messages of earlier turns.
    """


class Todo(TypedDict):
    """
    One step of a frame's plan.
    """

    content: str
    """
    The step.
    """
    status: TodoStatus
    activeForm: NotRequired[str | None]
    """
    The step as it is said while under way.
    """


class TodosChangedEvent(TypedDict):
    """
    The frame has written its plan.
    """

    type: Literal["todosChanged"]
    todos: list[Todo]
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class AddSkillParams(TypedDict):
    """
    Registers a skill for the runs that start from now on. It replaces a namesake with the same owner.
    """

    skill: SkillDefinition
    owner: NotRequired[str | None]
    """
    The id of the only caller who can see it.
    """


class AnswerStep(TypedDict):
    """
    An answer that is about to end its frame.
    """

    middleware: int
    """
    The middleware's position in the session's list, from 0.
    """
    runId: str
    caller: NotRequired[str | None]
    """
    The id of who the run is for.
    """
    frame: str
    """
    The frame's address. The root's is `0`.
    """
    skill: str
    answer: str
    messages: list[ModelMessage]
    """
    The conversation, which ends with the answer.
    """
    wasSentBack: bool
    """
    Whether an earlier answer to this task was sent back.
    """


class CallParams(TypedDict):
    """
    Makes one tool call, under the same check as a model's.
    """

    name: str
    arguments: NotRequired[dict[str, Any]]
    options: NotRequired[RunOptions]
    window: NotRequired[int | None]


class ChatParams(TypedDict):
    """
    Runs the turn that `useChat` has posted. Its events are the chunks of the AI SDK's UI message stream.
    """

    body: Any
    """
    What was posted, which has `messages`.
    """
    userApproves: NotRequired[bool]
    """
    Whether the chat's user is asked to approve the calls that wait.
    """
    options: NotRequired[RunOptions]
    window: int


class Ending4(TypedDict):
    """
    A call waits on a person, whose answer a later resume can give.
    """

    status: Literal["waiting"]
    approval: NotRequired[ApprovalRequest | None]
    """
    That call, if it needs an approval.
    """
    question: NotRequired[QuestionRequest | None]
    """
    That call, if it has questions.
    """


Ending: TypeAlias = Ending1 | Ending2 | Ending3 | Ending4 | Ending5
"""
How a frame or a run ended.
"""


class FrameEndedEvent(TypedDict):
    """
    The frame ended.
    """

    type: Literal["frameEnded"]
    content: str
    status: Literal["done", "failed", "limit", "waiting", "cancelled"]
    error: NotRequired[str]
    """
    The cause and the remedy.
    """
    kind: NotRequired[ErrorKind]
    limit: NotRequired[Limit]
    approval: NotRequired[ApprovalRequest | None]
    """
    That call, if it needs an approval.
    """
    question: NotRequired[QuestionRequest | None]
    """
    That call, if it has questions.
    """
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class OpenParams(TypedDict):
    """
    Opens the connection's one session.
    """

    protocol: int
    """
    The version of the protocol that the client speaks.
    """
    workspace: NotRequired[str | None]
    """
    The folder that tools work in, and that rolecast.toml and skills are read from. Without it, the session has
    no tools for files or commands.
    """
    settings: NotRequired[Settings]
    skills: NotRequired[list[SkillDefinition]]
    """
    Inline skills. Each replaces a namesake from a folder.
    """
    tools: NotRequired[list[HostTool]]
    hooks: NotRequired[list[HostHook]]
    approver: NotRequired[bool]
    """
    Whether the client answers `approve`.
    """
    onQuestion: NotRequired[bool]
    """
    Whether the client answers `ask`.
    """
    middleware: NotRequired[list[list[MiddlewareStep]]]
    """
    For each of the client's middlewares, the steps that it answers.
    """
    observer: NotRequired[bool]
    """
    Whether the client gets `observed`, for the events of every run.
    """
    observedEvents: NotRequired[list[EventType] | None]
    """
    The types of event that it gets. The default is all.
    """
    scripted: NotRequired[bool]
    """
    Whether the client answers `model`, in place of the model that the settings name.
    """


class Pending(TypedDict):
    """
    A call that waits on a person.
    """

    type: Literal["approval", "question"]
    approval: NotRequired[ApprovalRequest]
    question: NotRequired[QuestionRequest]


class RunResult(TypedDict):
    """
    What a run did. Its JSON form is what `rolecast run --json` prints.
    """

    runId: str
    """
    Names the run in the journal.
    """
    content: str
    """
    The answer, or the root's last words if it ended early.
    """
    output: NotRequired[Any]
    """
    The parsed answer, under an output schema.
    """
    steps: int
    """
    The root's model calls.
    """
    durationMs: int
    """
    How long it took.
    """
    usage: Usage
    toolCalls: list[CallRecord]
    """
    Calls of the whole tree, depth first, in the order in which the models made them.
    """
    waiting: NotRequired[list[Pending]]
    """
    If the run is waiting, every call that waits on a person. The ending names the first.
    """
    status: Literal["done", "failed", "limit", "waiting", "cancelled"]
    error: NotRequired[str]
    """
    The cause and the remedy.
    """
    kind: NotRequired[ErrorKind]
    limit: NotRequired[Limit]
    approval: NotRequired[ApprovalRequest | None]
    """
    That call, if it needs an approval.
    """
    question: NotRequired[QuestionRequest | None]
    """
    That call, if it has questions.
    """
    messages: NotRequired[list[dict[str, Any]]]
    """
    With the option `messages`, the conversation, which `history` takes.
    """


class CallEndedEvent(TypedDict):
    """
    The call has its result. `stopped` says what cut it short, such as a cancel or its child's failure.
    """

    type: Literal["callEnded"]
    call: str
    name: str
    status: CallStatus
    content: str
    stopped: NotRequired[Ending | None]
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


class RunEndedEvent(TypedDict):
    """
    The run ended. This is the last event.
    """

    type: Literal["runEnded"]
    result: RunResult
    runId: str
    """
    The run.
    """
    frame: str
    """
    The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    """
    skill: str
    """
    The frame's skill.
    """
    recalled: NotRequired[bool]
    """
    Set when a request or call is not made now, but taken from the journal.
    """


Event: TypeAlias = (
    FrameStartedEvent
    | ModelAskedEvent
    | TextEvent
    | ReasoningEvent
    | TextWithdrawnEvent
    | ModelRepliedEvent
    | CallStartedEvent
    | CallProgressEvent
    | DecidedEvent
    | CallEndedEvent
    | MessageReceivedEvent
    | HandedOffEvent
    | TodosChangedEvent
    | SkillLoadedEvent
    | SkillCreatedEvent
    | CompactedEvent
    | NoticeEvent
    | RemarkEvent
    | FrameEndedEvent
    | RunEndedEvent
)
"""
Something that happened in a run.
"""


class EventParams(TypedDict):
    """
    An event of the run that request `id` started.
    """

    id: int
    event: Event
