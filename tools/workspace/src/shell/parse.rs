//! Works out all that a shell line would run or redirect. What it cannot tell, it reports as opaque.

use std::path::PathBuf;

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectKind, IoFileRedirectTarget,
    IoRedirect,
};
use brush_parser::{ParserOptions, Token};
use rolecast_core::permission::{Access, Command, Need, Word};

use super::programs;
use crate::Workspace;

/// The parser recurses and backtracks, so code that nests deeper is opaque.
pub(super) const MAX_NESTING: usize = 8;
/// How many folders a line may be in, after its `cd` commands, before its redirections are opaque.
const MAX_FOLDERS: usize = 16;
const FREE_TARGETS: [&str; 4] = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

pub(super) fn needs(workspace: &Workspace, line: &str) -> Vec<Need> {
    let mut reader =
        Reader { workspace, needs: Vec::new(), folders: Some(vec![PathBuf::new()]), depth: 0, wrapped: false };
    reader.line(line);
    reader.needs
}

pub(super) struct Reader<'a> {
    workspace: &'a Workspace,
    needs: Vec<Need>,
    /// Every folder that the shell may be in by now. None if that cannot be told.
    folders: Option<Vec<PathBuf>>,
    depth: usize,
    /// Inside `sh -c` and its kin, which only restrictions look into.
    wrapped: bool,
}

pub(super) fn options() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

impl Reader<'_> {
    pub fn line(&mut self, line: &str) {
        let parse = || {
            let tokens = brush_parser::uncached_tokenize_str(line, &options().tokenizer_options()).ok();
            brush_parser::parse_tokens(&tokens.filter(|tokens| nesting(tokens) <= MAX_NESTING)?, &options()).ok()
        };
        let readable = self.depth < MAX_NESTING && super::words::nesting(line) <= MAX_NESTING && !line.contains('\0');
        let Some(program) = readable.then(|| std::panic::catch_unwind(parse).ok()?).flatten() else {
            return self.opaque(line);
        };
        self.depth += 1;
        program.complete_commands.iter().for_each(|list| self.list(list));
        self.depth -= 1;
    }

    pub fn opaque(&mut self, code: &str) {
        self.add(Need::required, Access::Opaque(code[..code.floor_char_boundary(2000)].into()));
    }

    fn add(&mut self, weigh: fn(Access) -> Need, access: Access) {
        self.needs.push(if self.wrapped { Need::incidental(access) } else { weigh(access) });
    }

    fn list(&mut self, list: &ast::CompoundList) {
        for ast::CompoundListItem(chain, _) in &list.0 {
            // `cd x && a` runs `a` in x alone. After anything but `&&`, any `cd` so far may have failed.
            let mut visited = self.folders.clone();
            let rest = chain.additional.iter().map(|next| match next {
                AndOr::And(pipeline) => (true, pipeline),
                AndOr::Or(pipeline) => (false, pipeline),
            });
            let mut certain = true;
            for (and, pipeline) in [(true, &chain.first)].into_iter().chain(rest) {
                certain &= and;
                if !certain {
                    self.folders.clone_from(&visited);
                }
                certain &= !pipeline.bang;
                let before = self.folders.clone();
                for command in &pipeline.seq {
                    self.command(command);
                    if pipeline.seq.len() > 1 {
                        self.folders.clone_from(&before);
                    }
                }
                visited = united(visited, self.folders.clone());
            }
            self.folders = visited;
        }
    }

    fn command(&mut self, command: &ast::Command) {
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(compound, redirects) => {
                redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
                self.compound(compound);
            }
            // A function can take any name, and `[[` evaluates its operands. Restrictions still see into the body.
            ast::Command::Function(function) => {
                self.opaque(&command.to_string());
                self.compound(&function.body.0);
            }
            ast::Command::ExtendedTest(..) => self.opaque(&command.to_string()),
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.subshell(&subshell.list),
            CompoundCommand::ForClause(each) => {
                // The loop assigns its variable, and those that steer programs, such as PATH, are in capitals.
                if each.variable_name.len() > 1
                    && (each.variable_name.contains(char::is_uppercase) || each.variable_name.ends_with("_proxy"))
                {
                    self.opaque(&compound.to_string());
                }
                each.values.iter().flatten().for_each(|word| drop(self.word(word)));
                self.repeated(&[&each.body.list]);
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.repeated(&[&clause.0, &clause.1.list])
            }
            CompoundCommand::IfClause(clause) => {
                let others =
                    clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).for_each(|list| self.list(list));
            }
            CompoundCommand::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                patterns.chain([&clause.value]).for_each(|word| drop(self.word(word)));
                clause.cases.iter().filter_map(|case| case.cmd.as_ref()).for_each(|list| self.list(list));
            }
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => {
                self.opaque(&compound.to_string());
            }
        }
    }

    fn subshell(&mut self, list: &ast::CompoundList) {
        let before = self.folders.clone();
        self.list(list);
        self.folders = before;
    }

    /// A loop that changes folder may be anywhere in its next turn.
    fn repeated(&mut self, lists: &[&ast::CompoundList]) {
        let (before, known) = (self.folders.clone(), self.needs.len());
        lists.iter().for_each(|list| self.list(list));
        if self.folders != before {
            self.folders = None;
            self.needs.truncate(known);
            lists.iter().for_each(|list| self.list(list));
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) {
        let mut words = Vec::new();
        simple.prefix.iter().flat_map(|prefix| &prefix.0).for_each(|item| self.item(item, &mut words));
        let start = words.len();
        words.extend(simple.word_or_name.iter().map(|word| self.word(word)));
        simple.suffix.iter().flat_map(|suffix| &suffix.0).for_each(|item| self.item(item, &mut words));
        if words.is_empty() {
            return;
        }
        let inner = programs::look_inside(&words, start);
        let outer = std::mem::replace(&mut self.wrapped, true);
        for line in &inner.lines {
            if line.literal { self.line(&line.text) } else { self.opaque(&line.text) }
        }
        let command = Command { words, programs: inner.programs, home: self.home().map(Into::into) };
        if inner.takes_more_words {
            let mut longer = command.clone();
            longer.words.push(Word { text: "…".into(), literal: false });
            self.add(Need::incidental, Access::Command(longer));
        }
        self.wrapped = outer;

        self.follow_cd(&command, start);
        let unknown_program = command.words.get(start).is_some_and(|program| !program.literal);
        if unknown_program || programs::evaluates_a_subscript(&command.words[start..]) {
            self.opaque(&command.to_string());
        }
        if start == 0 && !self.wrapped && programs::is_free(&command.words) {
            self.needs.push(Need::free(command));
        } else {
            self.add(Need::required, Access::Command(command));
        }
    }

    fn follow_cd(&mut self, command: &Command, start: usize) {
        let moves = |word: &Word| matches!(word.text.as_str(), "cd" | "pushd" | "popd" | "source" | ".");
        if command.programs.iter().any(|&at| moves(&command.words[at])) {
            self.folders = match &command.words[start..] {
                [cd, to] if start == 0 && cd.text == "cd" && to.literal && !to.text.starts_with('-') => {
                    self.folders.take().map(|folders| folders.iter().map(|folder| logical(folder, &to.text)).collect())
                }
                _ => None,
            };
        }
    }

    fn item(&mut self, item: &Item, words: &mut Vec<Word>) {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect),
            Item::Word(word) => words.push(self.word(word)),
            Item::AssignmentWord(assignment, word) => {
                if !matches!(
                    (&assignment.name, &assignment.value),
                    (ast::AssignmentName::VariableName(_), ast::AssignmentValue::Scalar(_))
                ) {
                    self.opaque(&word.value);
                }
                words.push(self.word(word));
            }
            Item::ProcessSubstitution(_, subshell) => {
                self.subshell(&subshell.list);
                words.push(Word { text: item.to_string(), literal: false });
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        use IoFileRedirectKind::{DuplicateInput, Read, ReadAndWrite};
        match redirect {
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => {}
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.subshell(&subshell.list)
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(word))
                if word.value.chars().all(|c| c.is_ascii_digit()) || word.value == "-" => {}
            IoRedirect::File(_, kind, IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word)) => {
                self.target(
                    word,
                    matches!(kind, Read | ReadAndWrite | DuplicateInput),
                    !matches!(kind, Read | DuplicateInput),
                );
            }
            IoRedirect::OutputAndError(word, _) => self.target(word, false, true),
            IoRedirect::HereString(_, word) => drop(self.word(word)),
            IoRedirect::HereDocument(_, here) if here.requires_expansion => self.here_document(&here.doc.value),
            IoRedirect::HereDocument(..) => {}
        }
    }

    fn target(&mut self, written: &ast::Word, reads: bool, writes: bool) {
        let Word { text, literal } = self.word(written);
        if literal && FREE_TARGETS.contains(&text.as_str()) {
            return;
        }
        let folders = if text.starts_with('/') { Some(vec![PathBuf::new()]) } else { self.folders.clone() };
        // A `~` that is still literal was quoted, and names an ordinary folder.
        let locate = |folder: &PathBuf| self.workspace.locate(self.workspace.root().join(folder).join(&text)).ok();
        let places =
            folders.filter(|_| literal).and_then(|folders| folders.iter().map(locate).collect::<Option<Vec<_>>>());
        let Some(places) = places else { return self.opaque(&format!("a redirection of {}", written.value)) };
        for place in places {
            let accesses =
                [reads.then(|| self.workspace.reading(&place)), writes.then(|| self.workspace.writing(&place))];
            accesses.into_iter().flatten().for_each(|access| self.add(Need::redirection, access));
        }
    }

    pub fn home(&self) -> Option<&str> {
        self.workspace.anchors.home.as_ref()?.to_str()
    }
}

/// `cd` takes `..` off the path as it was typed, not off the real one.
fn logical(folder: &std::path::Path, to: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in std::path::Path::new(to).components() {
        if part == std::path::Component::ParentDir && path.file_name().is_some() {
            _ = path.pop()
        } else {
            path.push(part)
        }
    }
    path
}

fn united(first: Option<Vec<PathBuf>>, second: Option<Vec<PathBuf>>) -> Option<Vec<PathBuf>> {
    let mut all = [first?, second?].concat();
    all.sort();
    all.dedup();
    (all.len() <= MAX_FOLDERS).then_some(all)
}

fn nesting(tokens: &[Token]) -> usize {
    let depths = tokens.iter().scan(0usize, |depth, token| {
        match token.to_str() {
            "(" | "{" | "if" | "do" | "case" | "[[" | "coproc" => *depth += 1,
            ")" | "}" | "fi" | "done" | "esac" | "]]" => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
