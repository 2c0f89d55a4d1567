//! Worked examples. A small model follows one far better than it follows a rule.

use super::menu::Menu;

/// Each with the everyday tools that it uses.
const WITH_FILES: [(&[&str], &str); 10] = [
    (
        &[],
        r#"User: Who painted the Mona Lisa?
{"thought": "This is common knowledge, so I need no tool.", "action": "answer"}"#,
    ),
    (
        &["read"],
        r#"User: What does Makefile use as the compiler?
{"thought": "I must read Makefile.", "action": "call", "calls": [{"name": "read", "arguments": {"file_path": "Makefile"}}]}
Result: include conf/tools.mk
{"thought": "The answer is not here. It points to conf/tools.mk, so I read that.", "action": "call", "calls": [{"name": "read", "arguments": {"file_path": "conf/tools.mk"}}]}
Result: CC = clang
{"thought": "The compiler is clang.", "action": "answer"}"#,
    ),
    (
        &["grep"],
        r#"User: Where is MAX_USERS set?
{"thought": "No file is named, so I search all files for MAX_USERS.", "action": "call", "calls": [{"name": "grep", "arguments": {"pattern": "MAX_USERS"}}]}
Result: lib/limits.js:4:const MAX_USERS = 50
{"thought": "It is set in lib/limits.js.", "action": "answer"}"#,
    ),
    (
        &["write"],
        r#"User: Save the words good morning in greeting.md
{"thought": "I must write the new file greeting.md.", "action": "call", "calls": [{"name": "write", "arguments": {"file_path": "greeting.md", "content": "good morning\n"}}]}
Result: Created greeting.md
{"thought": "The file is written.", "action": "answer"}"#,
    ),
    (
        &["read", "edit"],
        r#"User: In site.yml, make the theme dark.
{"thought": "I must read site.yml before I change it.", "action": "call", "calls": [{"name": "read", "arguments": {"file_path": "site.yml"}}]}
Result: title: Blog
theme: light
{"thought": "I replace theme: light with theme: dark.", "action": "call", "calls": [{"name": "edit", "arguments": {"file_path": "site.yml", "old_string": "theme: light", "new_string": "theme: dark"}}]}
Result: Edited site.yml
{"thought": "The change is made.", "action": "answer"}"#,
    ),
    (
        &["bash", "write"],
        r#"User: Add Oslo to cities.txt
{"thought": "To add a line at the end of a file, I append it.", "action": "call", "calls": [{"name": "bash", "arguments": {"command": "echo 'Oslo' >> cities.txt"}}]}
Result: (no output)
{"thought": "The line is added.", "action": "answer"}"#,
    ),
    (
        &["read", "bash"],
        r#"User: What is the mean age in people.csv?
{"thought": "I read people.csv to see its columns.", "action": "call", "calls": [{"name": "read", "arguments": {"file_path": "people.csv"}}]}
Result: name,age
Ann,31
Bo,46
{"thought": "I never count or add in my head, so I compute it with Python.", "action": "call", "calls": [{"name": "bash", "arguments": {"command": "python3 -c \"import csv; v = [float(r['age']) for r in csv.DictReader(open('people.csv'))]; print(sum(v) / len(v))\""}}]}
Result: 38.5
{"thought": "The mean age is 38.5.", "action": "answer"}"#,
    ),
    (
        &["bash"],
        r#"User: How many lines of mail.txt mention Paris?
{"thought": "I count them with grep -c.", "action": "call", "calls": [{"name": "bash", "arguments": {"command": "grep -c Paris mail.txt"}}]}
Result: 14
{"thought": "There are 14.", "action": "answer"}"#,
    ),
    (
        &["bash", "write"],
        r#"User: Move a.jpg into the photos folder.
{"thought": "Moving, renaming, copying and deleting take a command.", "action": "call", "calls": [{"name": "bash", "arguments": {"command": "mv a.jpg photos/"}}]}
Result: (no output)
{"thought": "The file is moved.", "action": "answer"}"#,
    ),
    (
        &["bash"],
        r#"Instructions: For the time of the next backup, run `sh /opt/next.sh --short`.
User: When is the next backup?
{"thought": "I run the whole command, exactly as my instructions give it.", "action": "call", "calls": [{"name": "bash", "arguments": {"command": "sh /opt/next.sh --short"}}]}
Result: 02:30
{"thought": "It is at 02:30.", "action": "answer"}"#,
    ),
];

const WITH_OTHER_TOOLS: &str = r#"These examples are for another assistant, whose tools are tide_times(port, days?) and book_berth(port, metres). Count the calls that the whole request needs, and make them all in one step.

User: When is high tide in Brest?
{"thought": "1 call is needed: tide_times for Brest.", "action": "call", "calls": [{"name": "tide_times", "arguments": {"port": "Brest"}}]}
Result: high tide at 06:12
{"thought": "High tide is at 06:12.", "action": "answer"}

User: Book a berth of 12 metres in Cork. Also, I need one of 9 metres in Bergen.
{"thought": "2 calls are needed: book_berth for Cork, and book_berth for Bergen.", "action": "call", "calls": [{"name": "book_berth", "arguments": {"port": "Cork", "metres": 12}}, {"name": "book_berth", "arguments": {"port": "Bergen", "metres": 9}}]}

User: Give me three days of tides for Hull and Riga, and then a week for Vigo.
{"thought": "3 calls are needed: tide_times for Hull, for Riga and for Vigo.", "action": "call", "calls": [{"name": "tide_times", "arguments": {"port": "Hull", "days": 3}}, {"name": "tide_times", "arguments": {"port": "Riga", "days": 3}}, {"name": "tide_times", "arguments": {"port": "Vigo", "days": 7}}]}

User: How deep is the harbour of Brest?
{"thought": "The user wants a depth. tide_times gives times and book_berth books, so no tool fits.", "action": "answer"}"#;

pub(super) fn for_menu(menu: &Menu) -> String {
    if !menu.has_everyday_tools() {
        return WITH_OTHER_TOOLS.into();
    }
    let usable = WITH_FILES.iter().filter(|(tools, _)| tools.iter().all(|name| menu.has(name)));
    usable.map(|(_, example)| *example).collect::<Vec<_>>().join("\n\n")
}
