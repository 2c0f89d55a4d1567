use rolecast_skills::{MAX_FILE_BYTES, parse};
use serde_json::{Value, json};

use crate::front;

#[track_caller]
fn reads(lines: &str, wanted: Value) {
    let skill = front(lines).unwrap();
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(&skill[key], value, "{key} of:\n{lines}");
    }
}

#[test]
fn names_fall_back_and_become_slugs() {
    reads("", json!({"name": "tidy", "title": null}));
    reads("name: PDF Tools", json!({"name": "pdf-tools", "title": "PDF Tools"}));
    reads("name: Café: menü", json!({"name": "cafe-menu", "title": "Café: menü"}));
    reads("name: 007", json!({"name": "007"}));
    reads("name: true", json!({"name": "true"}));
    reads("name: [draft]", json!({"name": "draft"}));
    reads(&format!("name: {}", "a".repeat(70)), json!({"name": "a".repeat(64)}));
}

#[test]
fn a_file_without_front_matter_is_described_by_its_first_paragraph() {
    let skill = parse("# Title\n\nShips the\nrelease.\n\nMore $ARGUMENTS", "commands/ship.md").unwrap();
    assert_eq!((&*skill.name, &*skill.description), ("ship", "Ships the release."));
    assert!(skill.system_prompt.ends_with("More $ARGUMENTS"));
}

#[test]
fn descriptions_are_read_as_meant() {
    for text in
        ["Use when: noisy", "Fixes bug #12 fast", "@scope things", "[TODO: fill in]", "\"a\" or \"b\"", "*Very* good"]
    {
        reads(&format!("description: {text}\ntools: Read"), json!({"description": text, "allowedTools": ["Read"]}));
    }
    reads("description: >-\n  Tidy the\n  logs", json!({"description": "Tidy the logs"}));
    reads("description: Tidy # a comment", json!({"description": "Tidy"}));
    reads("description: 'The user's logs'", json!({"description": "The user's logs"}));
    reads("description: \"Say \"hi\" in C:\\dir\"", json!({"description": "Say \"hi\" in C:\\dir"}));
    let dialogue = "Helps. Examples:\n<example>\nContext: a test\nuser: \"hi\"\nNote: short\n</example>";
    let wanted = json!({"description": dialogue, "allowedTools": ["Read"], "metadata": {"color": "red"}});
    reads(&format!("description: {dialogue}\ncolor: red\nTools: Read"), wanted);
}

#[test]
fn versions_keep_their_digits() {
    reads("version: 1.10 # next", json!({"version": "1.10"}));
    reads("metadata:\n  version: 2.10\n  size: 3", json!({"metadata": {"version": "2.10", "size": 3}}));
}

#[test]
fn grants_are_read_in_every_spelling() {
    for lines in [
        "allowed-tools: Read Agent(a, b)",
        "allowedTools: Read, Agent(a, b)",
        "allowed_tools: [Read, Agent(a, b)]",
        "Allowed-Tools:\n- Read\n- Agent(a, b)",
        "ALLOWED TOOLS: Read, Agent(a, b)",
        "tools:\n\t- Read\n\t- Agent(a, b)",
        "tools: \"Read\", \"Agent(a, b)\"",
        "description: a: b\nallowed-tools:Read, Agent(a, b)",
        "tools: Bash\nallowed-tools: Read, Agent(a, b)",
        "base: &base [Read, 'Agent(a, b)']\ndescription: a: b\ntools: *base",
    ] {
        reads(lines, json!({"allowedTools": ["Read", "Agent(a, b)"], "tools": null}));
    }
    reads("tools: bash(git\u{a0}log)", json!({"allowedTools": ["bash(git log)"]}));
    reads("swarm: {default: '2', max: 4.0}", json!({"swarm": {"default": 2, "max": 4}}));
    reads("tools: *", json!({"allowedTools": ["*"]}));
    reads("tools:", json!({"allowedTools": []}));
    reads("tools:\n  - bash(echo a: b)", json!({"allowedTools": ["bash(echo a: b)"]}));
    reads(
        "required-tools: read\ndisallowedTools: Bash, Grep",
        json!({"tools": ["read"], "disallowedTools": ["Bash", "Grep"]}),
    );
}

#[test]
fn a_limit_is_never_lost_in_silence() {
    for (lines, line) in [
        ("allowed-tools: Read\nallowedTools: Bash", 3),
        ("tools: Read\ntools: Bash", 3),
        ("tools:\n  write: false", 2),
        ("tools: false", 2),
        ("allowed-tools: [Read, Grep", 2),
        ("description: Tidy\n  allowed-tools: Read", 3),
        ("description: Tidy\nallowed-tools = Read", 3),
        ("description: Tidy\n- allowed-tools: Read", 3),
        ("description: Tidy\nallowed tools : [Read", 3),
        ("description: Tidy\ndisallowed-tools：Bash", 3),
        ("disallowed-tools: Bash(rm *, Write", 2),
        ("disallowed-tools: Write Edit, Bash", 2),
        ("maxTurns: many", 2),
        ("disable-model-invocation: maybe", 2),
        ("name: a\n---\n---\ntools: Read", 5),
    ] {
        assert_eq!(front(lines).expect_err(lines).line, Some(line), "{lines}");
    }
    for text in [
        "---\ntools: Read\nBody",
        "tools: Read\n---\nBody",
        "# Title\n---\ntools: Read\n---\nBody",
        "```md\n---\ntools: Read\n---\nBody\n```",
    ] {
        assert!(parse(text, "a.md").is_err(), "{text}");
    }
    assert!(parse("Write this:\n```yaml\ntools: Read\n```", "a.md").is_ok());
}

#[test]
fn claude_codes_keys_are_mapped() {
    reads("maxTurns: '7'\nmodel: inherit", json!({"maxSteps": 7, "model": null}));
    reads("disable-model-invocation: yes\nmodel: [big, small]", json!({"modelInvocable": false, "model": "big"}));
    reads("skills: a, b\nrequires: [b]", json!({"requires": ["b", "a"], "preloads": ["a", "b"]}));
    reads("mcpServers:\n- git\n- db: {command: x}", json!({"mcpServers": {"git": null, "db": {"command": "x"}}}));
    let wanted = json!({"whenToUse": "Often", "arguments": ["a", "b"], "argumentHint": "[a] [b]", "metadata": null});
    reads("whenToUse: Often\nArguments: a b\nargument_hint: [a] [b]", wanted);
    reads("argument-hint: [file]", json!({"argumentHint": "[file]"}));
}

#[test]
fn what_has_no_field_is_kept_in_metadata() {
    let metadata = json!({"note": "a: b", "color": "no", "requires": {"bins": ["jq"]}, "kind": "local"});
    reads("color: no\nmetadata:\n  note: a: b\nrequires: {bins: [jq]}\nkind: local", json!({"metadata": metadata}));
}

#[test]
fn errors_give_the_place_and_the_remedy() {
    let error = front("name: a\ntemperature: 3").unwrap_err().to_string();
    assert_eq!(error, "tidy/SKILL.md:3:1: error: 'temperature' is not valid; use a number from 0 to 2");
    assert_eq!(parse(b"ok\nca\xe9", "a.md").unwrap_err().column, Some(3));
    assert!(parse("---\ndescription: d\n---\n", "a.md").unwrap_err().message.contains("empty"));
}

#[test]
fn size_depth_and_aliases_are_limited() {
    assert!(parse("a".repeat(MAX_FILE_BYTES), "a.md").is_ok());
    assert!(parse("a".repeat(MAX_FILE_BYTES + 1), "a.md").unwrap_err().message.contains("larger"));
    let nested = |depth| format!("data: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(front(&nested(60)).is_ok());
    let doubling: String = (0..40).map(|n| format!("k{}: &k{} [*k{n}, *k{n}]\n", n + 1, n + 1)).collect();
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(200));
    for lines in [nested(70), nested(10_000), format!("k0: &k0 x\n{doubling}"), wide] {
        let error = front(&lines).map(drop).expect_err(&lines[..30]);
        assert!(error.message.contains("too large or too deep"), "{error}");
    }
}

#[test]
fn a_restriction_on_writing_covers_every_tool_that_writes() {
    let disallowed = |lines| front(lines).unwrap()["disallowedTools"].clone();
    let all = json!(["write", "edit", "patch", "write(**)", "create_skill", "install_skill"]);
    assert_eq!(disallowed("permissionMode: plan"), all);
    assert_eq!(disallowed("permission-mode: Plan\ndisallowed-tools: write"), all);
    assert_eq!(disallowed("disallowedTools: MultiEdit"), json!(["MultiEdit", "patch"]));
    assert_eq!(disallowed("disallowedTools: Write(docs/**), Bash"), json!(["Write(docs/**)", "Bash"]));
    assert_eq!(disallowed("permissionMode: acceptEdits"), json!(null));
}
