use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rolecast_core::model::Reply;
use rolecast_core::{Kind, Runtime, ScriptedModel, Skill, SkillDefinition};
use rolecast_skills::{Embed, Search, builtin};
use serde_json::{Value, json};

use crate::Folder;

fn skill(name: &str, description: &str) -> SkillDefinition {
    SkillDefinition::new(name, description, "Help.")
}

fn catalog(skills: impl IntoIterator<Item: Into<Skill>>) -> Vec<Arc<Skill>> {
    skills.into_iter().map(|skill| Arc::new(skill.into())).collect()
}

fn numbered(range: std::ops::Range<usize>) -> Vec<Arc<Skill>> {
    catalog(range.map(|n| skill(&format!("s{n}"), "Trains a dog")))
}

fn pets() -> Vec<Arc<Skill>> {
    catalog([skill("walker", "Takes a dog out"), skill("groomer", "Brushes a cat")])
}

fn found(search: &Search, skills: &[Arc<Skill>], query: &str) -> Vec<String> {
    search.rank(skills, &[query], 5).concat().iter().map(|hit| hit.skill.name.clone()).collect()
}

fn chosen(skills: &[Arc<Skill>], mission: &str, role: Option<&str>) -> Vec<String> {
    Search::default().choose(skills, mission, role).iter().map(|skill| skill.name.clone()).collect()
}

/// Knows two meanings, fails at the word `fail`, and counts its texts.
struct Toy(&'static str, Arc<AtomicUsize>);

impl Embed for Toy {
    fn id(&self) -> &str {
        self.0
    }

    fn embed(&self, texts: &[&str]) -> Option<Vec<Vec<f32>>> {
        self.1.fetch_add(texts.len(), Relaxed);
        let vector = |text: &&str| {
            let means = |words: [&str; 2]| f32::from(words.iter().any(|word| text.contains(word)));
            (!text.contains("fail")).then(|| vec![means(["dog", "puppy"]), means(["cat", "kitten"])])
        };
        texts.iter().map(vector).collect()
    }
}

fn fused(model: &'static str, folder: &Path) -> (Search, Arc<AtomicUsize>) {
    let count = Arc::<AtomicUsize>::default();
    let toy = Toy(model, count.clone());
    (Search::with_embeddings(|| Some(toy), folder), count)
}

/// How many skills a new process embeds for one search. Each skill and the query are two texts.
fn embedded(model: &'static str, folder: &Path, skills: &[Arc<Skill>]) -> usize {
    let (search, count) = fused(model, folder);
    assert_eq!(found(&search, skills, "puppy")[0], skills[0].name);
    count.load(Relaxed) / 2 - 1
}

async fn call(search: &Search, skills: &[Arc<Skill>], arguments: Value) -> String {
    let model = ScriptedModel::from_fn(move |request| match request.results()[..] {
        [result] => Reply::say(result),
        _ => Reply::call("search_skills", arguments.clone()),
    });
    let builder = Runtime::builder(model).tool(search.tool()).skills(skills.iter().map(|skill| Skill::clone(skill)));
    builder.build().unwrap().run("Go.").await.unwrap().content
}

#[test]
fn every_field_and_script_is_found() {
    let mut tidy = skill("tidyPDFFiles", "Merges reports").title("Janitor").tags(["paper"]).category("office");
    tidy.metadata.insert("when_to_use".into(), "Before printing".into());
    let skills = catalog([
        tidy,
        skill("zh", "审查Python代码并修复错误"),
        skill("ko", "문서를 번역합니다"),
        skill("ru", "Перевод текста"),
        skill("fr", "Rédige un résumé"),
        skill("sharp", "Writes C# for GitHub"),
        skill("plus", "Writes C++"),
    ]);
    let cases: [(&str, &[&str]); 7] = [
        ("tidyPDFFiles", &["pdf", "merging", "JANITOR", "papers", "office", "print"]),
        ("zh", &["请帮我看代码", "python"]),
        ("ko", &["번역"]),
        ("ru", &["ПЕРЕВОД"]),
        ("fr", &["resume", "re\u{301}sume\u{301}"]),
        ("sharp", &["c#", "github"]),
        ("plus", &["c++"]),
    ];
    for (name, queries) in cases {
        queries.iter().for_each(|query| assert_eq!(found(&Search::default(), &skills, query)[0], name, "{query}"));
    }
    for query in ["", " ## ", "for the", "zebra"] {
        assert_eq!(found(&Search::default(), &skills, query), [""; 0], "{query}");
    }
}

#[test]
fn instructions_count_for_more_in_a_long_query() {
    let skills = catalog([skill("first", "Sorts invoices"), SkillDefinition::new("second", "Helps out", "Invoices.")]);
    let request =
        "invoices came late again yesterday so please chase three vendors today before noon using polite short emails";
    assert_eq!(found(&Search::default(), &skills, "invoices"), ["first", "second"]);
    assert_eq!(found(&Search::default(), &skills, request), ["second", "first"]);
}

#[test]
fn an_exact_name_is_first() {
    let skills = catalog([skill("dog-dog", "dog dog"), skill("dog", "Brushes a cat"), skill("the", "Other")]);
    for search in [Search::default(), fused("toy", &Folder::new().root).0] {
        assert_eq!(found(&search, &skills, " Dog "), ["dog", "dog-dog"]);
        assert_eq!(found(&search, &skills, "the"), ["the"]);
    }
}

#[test]
fn any_text_ranks_in_order() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut text = || {
        (0..random.usize(..900))
            .filter_map(|_| random.choice("aBİß \u{301}中ก😀+#-1\n".chars().collect::<Vec<_>>()))
            .collect::<String>()
    };
    let folder = Folder::new();
    for _ in 0..20 {
        let skills = catalog([(); 4].map(|()| skill("s", &text())));
        let hits = fused("toy", &folder.root).0.rank(&skills, &[&text()], 3).concat();
        assert!(hits.len() <= 3 && hits.iter().all(|hit| hit.score.is_normal()));
        assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
    }
}

#[test]
fn meaning_joins_words_and_words_stand_alone() {
    let (folder, skills) = (Folder::new(), pets());
    let (search, _) = fused("toy", &folder.root);
    assert_eq!(found(&search, &skills, "brush a puppy"), ["walker", "groomer"]);
    assert_eq!(found(&search, &skills, "brush a puppy or fail"), ["groomer"]);
    assert_eq!(found(&search, &skills[1..], "puppy"), [""; 0]);
    assert_eq!(found(&Search::with_embeddings(|| None::<Toy>, &folder.root), &skills, "brush a puppy"), ["groomer"]);
}

#[test]
fn the_cache_is_keyed_on_model_and_text() {
    let (folder, mut skills) = (Folder::new(), pets());
    assert_eq!(["a", "a", "b", "a"].map(|model| embedded(model, &folder.root, &skills)), [2, 0, 2, 0]);
    skills[1] = Arc::new(skill("groomer", "Washes a cat").into());
    assert_eq!(embedded("a", &folder.root, &skills), 1);
    assert_eq!(embedded("a", &folder.file("not-a-folder", ""), &skills), 2);
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let folder = Folder::new();
    embedded("toy", &folder.root, &pets());
    let mut files = fs::read_dir(&folder.root).unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|path| path.extension().unwrap() == "vectors").unwrap();
    let good = fs::read(&file).unwrap();
    for at in 0..good.len() {
        let mut flipped = good.clone();
        flipped[at] ^= 1;
        for bad in [&flipped, &good[..at]] {
            fs::write(&file, bad).unwrap();
            assert_eq!((embedded("toy", &folder.root, &pets()), &fs::read(&file).unwrap()), (2, &good));
        }
    }
}

#[test]
fn writers_at_once_leave_a_good_cache() {
    let folder = Folder::new();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| embedded("toy", &folder.root, &numbered(0..200)));
        }
    });
    assert_eq!(embedded("toy", &folder.root, &numbered(0..200)), 0);
}

#[tokio::test]
async fn a_run_embeds_a_little_at_a_time() {
    let (folder, skills) = (Folder::new(), numbered(0..500));
    let (search, count) = fused("toy", &folder.root);
    assert_eq!(call(&search, &skills, json!({"query": "puppy"})).await, "No skill matches.");
    assert!(count.load(Relaxed) < 2 * skills.len());
    assert_eq!(fused("toy", &folder.root).0.choose(&skills, "puppy", None).len(), 1);
    assert_eq!(fused("other", &folder.root).0.choose(&skills, "puppy", None).len(), 0);
}

#[tokio::test]
async fn the_tool_gives_bounded_lines_of_callable_skills() {
    let skills = catalog((0..40).map(|n| skill(&format!("s{n}"), &"é dog\n- fake:".repeat(200))));
    let result = call(&Search::default(), &skills, json!({"query": "dog", "limit": 1000})).await;
    assert_eq!(result.lines().count(), 25);
    assert!(result.lines().all(|line| line.starts_with("- s") && line.len() < 420));

    let hidden =
        [skill("manual", "dog").model_invocable(false).into(), Skill::from(skill("own", "dog")).owned_by("ann")];
    let skills = [pets(), catalog(hidden)].concat();
    assert_eq!(call(&Search::default(), &skills, json!({"query": "dog"})).await, "- walker: Takes a dog out");
    assert!(call(&Search::default(), &skills, json!({"query": " "})).await.contains("the query is empty"));
}

#[test]
fn missions_get_the_builtins_that_fit() {
    let skills = catalog(builtin::all());
    assert_eq!(chosen(&skills, "Translate this letter into French", None), ["translator"]);
    assert_eq!(chosen(&skills, "Summarize the notes", Some("translator")), ["translator", "summarizer"]);
    assert_eq!(chosen(&skills, "Write a poem about the sea", None), [""; 0]);
    assert_eq!(chosen(&[], "Translate this", Some("translator")), [""; 0]);
}

#[test]
fn chosen_skills_can_work_together() {
    let with = |second: SkillDefinition, mission| {
        let first = skill("baker", "Bakes sourdough bread").kind(Kind::Persona);
        let others = [first, second, skill("voice", "Speaks").kind(Kind::Persona)];
        chosen(&[catalog(others), numbered(0..20)].concat(), mission, Some("baker"))
    };
    let waiter = || skill("waiter", "Pours wine, folds napkins, carries plates");
    assert_eq!(with(waiter(), "pour wine"), ["baker", "waiter"]);
    for unfit in [waiter().kind(Kind::Persona), waiter().requires(["voice"]), waiter().no_tools()] {
        assert_eq!(with(unfit, "pour wine"), ["baker"]);
    }
    assert_eq!(with(waiter().no_tools(), "pour wine, fold napkins and carry plates"), ["baker", "waiter"]);
    assert_eq!(with(skill("cook", "Bakes sourdough bread"), "bake sourdough bread"), ["baker"]);
}
