//! Puts a model's questions to the person at the terminal.

use console::style;
use rolecast::{Question, QuestionRequest};

use super::approval::{HeldOutput, Keyboard};
use super::screen::screen;
use super::{escape_controls, one_line};

/// Who asks, and each question with its options.
pub fn describe(request: &QuestionRequest) -> String {
    title(request) + &request.questions.iter().map(with_options).collect::<String>()
}

fn title(request: &QuestionRequest) -> String {
    let who = if request.skill == "root" { "The model".into() } else { format!("Skill '{}'", request.skill) };
    format!("\n{}\n", style(format!("{who} asks")).for_stderr().bold())
}

fn with_options(question: &Question) -> String {
    let header = question.header.as_ref().map(|header| format!("{header}: ")).unwrap_or_default();
    let mut text = String::new();
    for line in escape_controls(&format!("{header}{question}")).lines() {
        text += &format!("  │ {line}\n");
    }
    for (option, number) in question.options.iter().zip(1..) {
        let meaning = style(one_line(option.description.as_deref().unwrap_or_default(), 400)).for_stderr().dim();
        text += &format!("  │   {number}. {}  {meaning}\n", one_line(&option.label, 200));
    }
    text
}

/// Gives None if the person ends the input at the first question.
pub async fn ask(request: QuestionRequest) -> Option<String> {
    let _held = HeldOutput::in_turn(&title(&request)).await;
    let mut keyboard = Keyboard::open()?;
    let mut answers = Vec::new();
    for question in &request.questions {
        screen().write(&with_options(question));
        let hint = match (question.options.is_empty(), question.multi_select) {
            (true, _) => "Your answer",
            (false, false) => "A number, or your own answer",
            (false, true) => "Numbers, or your own answer",
        };
        let Some(line) = keyboard.read_line(&format!("{hint} (Enter skips): ")).await else {
            screen().write("\n");
            break;
        };
        answers.push(chosen(question, &line).unwrap_or_else(|| line.trim().into()));
    }
    if answers.is_empty() { None } else { Some(request.join_answers(answers)) }
}

/// The labels of the options that the line names by number, if that is all it does.
fn chosen(question: &Question, line: &str) -> Option<String> {
    // Among the options 2, 4 and 8, "2" is the label and not the second.
    if question.options.iter().any(|option| option.label == line.trim()) {
        return None;
    }
    let label = |word: &str| Some(&*question.options.get(word.parse::<usize>().ok()?.checked_sub(1)?)?.label);
    let labels: Vec<_> = line.split([',', ' ']).filter(|word| !word.is_empty()).map(label).collect::<Option<_>>()?;
    Some(labels.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_choose_options_unless_they_are_labels() {
        let options = serde_json::json!([{ "label": "north" }, { "label": "1" }, { "label": "south" }]);
        let question = serde_json::from_value(serde_json::json!({ "question": "Where?", "options": options })).unwrap();
        assert_eq!(chosen(&question, "1, 3").as_deref(), Some("north, south"));
        for own_words in ["1", "0", "4", "3 please"] {
            assert_eq!(chosen(&question, own_words), None);
        }
    }
}
