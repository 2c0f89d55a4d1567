use rolecast_skills::parse;
use serde_json::{Value, json};

fn loaded(file: &Value) -> Value {
    json!(parse(file.to_string(), "skill.json").unwrap().definition)
}

#[test]
fn a_definition_loads_unchanged_alone_or_in_an_envelope() {
    let skill = json!({
        "name": "tidy", "description": "Tidies. ", "systemPrompt": "Tidy.\n", "tools": [], "delegates": ["coder"],
        "examples": [{"input": "a", "output": "b"}], "temperature": 0.5, "metadata": {"skills": ["x"]},
    });
    assert_eq!(loaded(&skill), skill);
    let envelope = json!({"version": "1.0.0", "publisher": "p", "publishedAt": "today", "tags": ["t"], "skill": skill});
    assert_eq!(loaded(&envelope), skill);
}

#[test]
fn a_swarm_manifest_maps_to_a_definition() {
    let examples = json!([{"tool": "read", "description": "Open", "example": "read(a)"}]);
    let manifest = json!({
        "skill_id": "site", "name": "Site Builder", "description": "Builds.", "version": "1.0.0", "category": "web",
        "required_tools": ["read"], "prerequisite_skills": ["base"], "author": "me",
        "swarm_config": {"default_ants": 3, "max_parallel_ants": 5, "model_tier_preference": "mid"},
        "injections": {"system_prompt_suffix": "Build.", "context_variables": {"a": 1}, "tool_examples": examples},
    });
    let wanted = json!({
        "name": "site", "title": "Site Builder", "description": "Builds.", "version": "1.0.0", "category": "web",
        "tools": ["read"], "requires": ["base"], "metadata": {"author": "me"}, "swarm": {"default": 3, "max": 5},
        "model": "mid", "systemPrompt": "Build.", "variables": {"a": 1}, "toolExamples": examples,
    });
    assert_eq!(loaded(&manifest), wanted);
}

#[test]
fn faults_are_placed() {
    for (rest, column) in [(r#""tools": [], "tools": ["bash"]"#, 14), (r#""examples": 1"#, 1), (r#""a": nope"#, 7)] {
        let text = format!("{{\"description\": \"d\", \"systemPrompt\": \"p\",\n{rest}}}");
        let error = parse(text, "a.json").unwrap_err();
        assert_eq!((error.line, error.column), (Some(2), Some(column)), "{error}");
    }
    assert!(parse(r#"{"tools": [], "skill": {}}"#, "a.json").unwrap_err().message.contains("outside"));
    assert!(parse("[".repeat(10_000), "a.json").is_err());
}
