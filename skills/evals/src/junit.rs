//! A report as JUnit XML.

use crate::{CaseResult, Report, Status};

impl Report {
    /// One test for each case and model. Baselines are left out, and a skill without evals is a skipped test.
    pub fn junit(&self) -> String {
        let tested: Vec<_> = self.results.iter().filter(|result| !result.baseline).collect();
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for results in tested.chunk_by(|a, b| a.skill == b.skill) {
            let failures = results.iter().filter(|result| result.status() != Status::Passed).count();
            let cases: String = results.iter().map(|result| tested_case(result)).collect();
            xml += &suite(&results[0].skill, [results.len(), failures, 0, 0], &cases);
        }
        for skill in &self.without_evals {
            xml += &suite(skill, [1, 0, 0, 1], &case(skill, "evals", 0.0, "<skipped message=\"no evals\"/>"));
        }
        for problem in &self.problems {
            let error = format!("<error message=\"{}\"/>", escape(problem));
            xml += &suite("rolecast", [1, 0, 1, 0], &case("rolecast", problem, 0.0, &error));
        }
        xml + "</testsuites>\n"
    }
}

fn suite(name: &str, [tests, failures, errors, skipped]: [usize; 4], cases: &str) -> String {
    let counts = format!("tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\"");
    format!("  <testsuite name=\"{}\" {counts}>\n{cases}  </testsuite>\n", escape(name))
}

fn case(skill: &str, name: &str, seconds: f64, body: &str) -> String {
    let (skill, name) = (escape(skill), escape(name));
    format!("    <testcase classname=\"{skill}\" name=\"{name}\" time=\"{seconds:.3}\">{body}</testcase>\n")
}

fn tested_case(result: &CaseResult) -> String {
    let failed = || result.runs.iter().filter(|run| run.status != Status::Passed);
    let details: Vec<_> = failed()
        .map(|run| format!("{}\nAnswer: {}", [&run.failures[..], &run.refusals].concat().join("\n"), run.answer))
        .collect();
    let body = failed().flat_map(|run| &run.failures).next().map(|first| {
        let message = escape(&format!("{}/{} passed: {first}", result.passes(), result.runs.len()));
        format!("<failure message=\"{message}\">{}</failure>", escape(&details.join("\n\n")))
    });
    let model = if result.model.is_empty() { String::new() } else { format!(" [{}]", result.model) };
    case(&result.skill, &(result.case.clone() + &model), result.seconds(), &body.unwrap_or_default())
}

/// XML cannot hold most control characters even as references, so those are spelled out.
fn escape(text: &str) -> String {
    let mut xml = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '<' | '>' | '&' | '"' | '\n' | '\t' => xml += &format!("&#{};", u32::from(c)),
            _ if c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}') => xml.extend(c.escape_default()),
            _ => xml.push(c),
        }
    }
    xml
}
