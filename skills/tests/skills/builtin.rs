use rolecast_core::Scope;
use rolecast_core::model::ToolSpec;
use rolecast_skills::{builtin, check, discover};
use serde_json::json;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/builtin");

#[test]
fn every_file_is_embedded_and_clean() {
    assert_eq!(check(FOLDER, false), []);
    let files = discover([(FOLDER.into(), Scope::Builtin)]).skills;
    let files: Vec<_> =
        files.iter().filter(|skill| skill.name != "builtin-tools").map(|skill| &skill.definition).collect();
    assert_eq!(builtin::all().iter().map(|skill| &skill.definition).collect::<Vec<_>>(), files);
}

#[test]
fn each_declares_a_grant_and_needs_no_tool() {
    for skill in builtin::all() {
        assert_eq!((skill.scope, &skill.tools), (Scope::Builtin, &None));
        assert_eq!(skill.allowed_tools.is_none(), skill.name == "general");
        assert!(skill.system_prompt.split_whitespace().count() <= 250, "{}", skill.name);
    }
    assert_eq!(builtin::summarizer().allowed_tools, Some(vec!["read".into()]));
    let team = [builtin::researcher(), builtin::coder(), builtin::critic()];
    assert_eq!(builtin::planner().delegates, team.map(|skill| skill.definition.name));
}

#[test]
fn the_tools_guide_lists_arguments() {
    let properties = json!({"path": {"type": "string", "description": "Where."}, "limit": {}});
    let parameters = json!({"properties": properties, "required": ["path"]});
    let guide = builtin::tools_guide(&[ToolSpec { name: "read".into(), description: "Reads.".into(), parameters }]);
    assert!(guide.system_prompt.ends_with("### read\nReads.\n- `path` (string): Where.\n- `limit?`"));
}
