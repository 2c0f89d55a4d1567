use serde_json::{Value, json};

use crate::kit::*;

fn last_body(case: &Case) -> Value {
    case.asked().pop().unwrap().body
}

/// Writes a config that has a table for the case's server, and trusts it.
fn configure(case: &Case, top: &str, table: &str) {
    let config = format!("{top}\n[models.own]\nmodel = 'openai:m'\nbase-url = '{}'\n{table}", case.url);
    case.file("rolecast.toml", config).run("trust").exits(0);
}

#[test]
fn effort_comes_from_the_skill_the_flag_the_table_or_the_config() {
    let case = Case::new();
    configure(case.skill("deep", "effort: max"), "effort = 'low'", "effort = 'medium'");
    for (flags, effort) in [
        ("MODEL", "low"),
        ("--model own", "medium"),
        ("--model own --effort high", "high"),
        ("--model own --effort high --skill deep", "max"),
    ] {
        case.run(&format!("run {flags} Go")).exits(0);
        assert_eq!(last_body(&case)["reasoning_effort"], effort, "{flags}");
    }
    case.run("run MODEL --effort lots Go").exits(2).says("low, medium, high, max");
}

#[test]
fn a_table_adds_to_the_body_and_names_a_missing_variable() {
    let case = Case::new();
    configure(&case, "", "body = { top_k = 20 }\nheaders-env = { X-Gate = 'GATE' }");
    case.run("run --model own Go").says("set GATE");
    Outcome::of(case.command("run --model own Go").env("GATE", "open").spawn().unwrap()).exits(0);
    assert_eq!(last_body(&case)["top_k"], 20);
}

#[test]
fn a_default_tier_follows_the_callers_model_and_not_the_roots() {
    let case = Case::scripted(|asked| match (asked.role.as_str(), asked.step) {
        ("lead", 0) => call("delegate_quick", json!({ "task": "a" })),
        ("lead", 1) => call("delegate_private", json!({ "task": "b" })),
        ("private", 0) => call("delegate_quick", json!({ "task": "c" })),
        _ => say("ok"),
    });
    case.skill("lead", "delegates: [quick, private]").skill("quick", "model: haiku");
    configure(case.skill("private", "model: own\ndelegates: [quick]"), "", "");
    case.run(&format!("run --model mistral --base-url {} --skill lead Go", case.url)).exits(0);
    let quick = case.asked().into_iter().filter(|asked| asked.role == "quick");
    assert_eq!(Vec::from_iter(quick.map(|asked| asked.body["model"].clone())), ["mistral-small-latest", "m"]);
}

#[test]
fn a_known_model_needs_no_prices() {
    let case = Case::new();
    let outcome = case.run(&format!("run --model openai --base-url {} --max-cost 1 --json Go", case.url)).exits(0);
    assert!(outcome.json()["usage"]["cost"].as_f64().unwrap() > 0.0);
}

#[test]
fn failed_attempts_still_count_after_a_resume() {
    let case = Case::scripted(|_| json!({ "finish": "content_filter" }));
    let first = case.run("run MODEL --max-tokens 20 --json Go").exits(1).json();
    let resume = format!("resume {} --json", first["runId"]);
    let second = case.run(&resume).json();
    let third = case.run(&resume).json();
    assert_eq!([&first, &second, &third].map(|run| &run["usage"]["inputTokens"]), [10, 20, 20]);
    assert_eq!((&third["limit"], case.asked().len()), (&json!("tokens"), 2));
}

#[test]
fn reasoning_is_an_event_and_not_the_answer() {
    let case = Case::scripted(|_| json!({ "reasoning_content": "hm", "content": "yes" }));
    assert_eq!(case.run("run MODEL Go").exits(0).stdout, "yes\n");
    case.run("run MODEL --events Go").exits(0).prints(r#""type":"reasoning","text":"hm""#);
}

#[test]
fn a_bad_setting_for_traces_costs_only_the_traces() {
    let case = Case::new();
    let mut command = case.command("run MODEL Go");
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &case.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    Outcome::of(command.spawn().unwrap()).exits(0).says("http/protobuf");
}
