use super::*;

async fn shown(kind: &str, body: impl AsRef<[u8]>) -> Message {
    let server = Server::new([typed(kind, body)]);
    let mut message = fetch(&format!("{}/docs/page", server.url), allow("web_fetch(127.0.0.1)")).await;
    message.content = message.content.replace(&server.url, "SITE");
    message
}

async fn markdown(html: &str) -> String {
    shown("text/html", html).await.content
}

#[tokio::test]
async fn a_page_becomes_markdown() {
    let page = "<title>The\n guide</title><style>p {}</style><nav><a href=/>Home</a></nav><script>track()</script>\
        <h1><a href=#top>Start</a></h1><p>See <a href=../api title=API>the API</a> and <img src=a.png alt=this>\
        <img src='data:image/png;base64,AAAA'><ul><li>one<li><a href='javascript:go()'>two</a></ul>\
        <pre><code class=language-rust>let <a href=v>v</a> = a &lt; b;\n  v</code></pre><footer>Cookies</footer>";
    let expected = "Title: The guide\n\n# Start\n\nSee [the API](SITE/api) and ![this](SITE/docs/a.png)\n\n- one\n- two\n\n\
        ```rust\nlet v = a < b;\n  v\n```";
    assert_eq!(markdown(page).await, expected);
    assert_eq!(markdown("<base href=/v2/><a href=x>x</a>").await, "[x](SITE/v2/x)");
    let card = "<a href=/a_(b)><h3>Card</h3><p>text</p></a><a href=/icon><svg></svg></a>";
    assert_eq!(markdown(card).await, "[Card text](<SITE/a_(b)>)");
    assert!(markdown("<div id=app></div><script>start()</script>").await.contains("JavaScript"));
}

#[tokio::test]
async fn tables_keep_every_cell() {
    let table = "<table><thead><tr><td>a<th>b<tr><th>c<th>d<tbody><tr><th>e<td>f</table>";
    assert_eq!(markdown(table).await, "| a | b |\n| - | - |\n| c | d |\n| e | f |");
    assert_eq!(markdown("<table><tr><th>a<td><pre>b\nc</pre></table>").await, "a\n\n```\nb\nc\n```");
}

#[tokio::test]
async fn the_declared_charset_is_honoured() {
    let cases: [(&str, &[u8]); 8] = [
        ("text/html", "café".as_bytes()),
        ("text/html;;", b"<p>caf&eacute;"),
        ("TEXT/HTML; Charset=\"ISO-8859-1\"", b"<meta charset=utf-8>caf\xe9"),
        ("text/html", b"<META CHARSET=windows-1252>caf\xe9"),
        ("text/html", b"<meta http-equiv=Content-Type content='text/html; charset=latin1'>caf\xe9"),
        ("text/html; charset=latin1", b"\xef\xbb\xbfcaf\xc3\xa9"),
        ("text/plain", b"\xff\xfec\0a\0f\0\xe9\0"),
        ("application/octet-stream", "café".as_bytes()),
    ];
    for (kind, body) in cases {
        assert_eq!(shown(kind, body).await.content, "café", "{kind} {body:?}");
    }
}

#[tokio::test]
async fn json_passes_images_are_shown_and_binaries_described() {
    assert_eq!(shown("application/json", r#"{"a": "<b>"}"#).await.content, r#"{"a": "<b>"}"#);
    let images = shown("image/jpeg", b"\x89PNG\r\n").await.images;
    assert_eq!((images[0].media_type.as_str(), images[0].data.as_str()), ("image/png", "iVBORw0K"));
    let large = shown("image/png", [&b"\x89PNG"[..], &vec![0; 4 << 20]].concat()).await;
    assert!(large.images.is_empty() && large.content.contains("the limit is 3750000 bytes"));
    assert_eq!(
        shown("application/zip", b"PK\x03\x04\0").await.content,
        "[application/zip, 5 bytes: binary, not shown.]"
    );
    assert_eq!(shown("application/pdf", "%PDF-1.4").await.content, "[application/pdf, 8 bytes: binary, not shown.]");
}

#[tokio::test]
async fn nesting_up_to_the_limit_fits_the_stack() {
    for (tags, times) in
        [("<div>", 250), ("<blockquote>", 250), ("<b>", 250), ("<ol><li>", 125), ("<table><tr><td>", 62)]
    {
        let message = shown("text/html", tags.repeat(times) + "deep").await;
        assert!(!message.is_error && message.content.contains("deep"), "{tags}: {message:?}");
    }
}

#[tokio::test]
async fn html_past_the_limits_is_refused() {
    assert_fails(&shown("text/html", "<div>".repeat(1_000_000)).await, "nested more than 256 deep");
    let repeated = format!("<p><b class={}>{}", "x".repeat(100_000), "<p>x".repeat(1000));
    assert_fails(&shown("text/html", repeated).await, "swell");
    let indented = format!("{}<pre>{}", "<blockquote>".repeat(200), "x\n".repeat(10_000));
    assert_fails(&shown("text/html", indented).await, "swell");
}

#[tokio::test]
async fn tag_soup_loses_no_text() {
    let tags = [
        "p", "b", "a href=x", "table", "tr", "td", "th", "thead", "tfoot", "ul", "ol", "li", "pre", "code", "h2", "dl",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let pages = (0..100).map(|_| {
        let mut piece = |n| format!("<{}{}>w{n}w", ["", "", "/"][random.usize(..3)], tags[random.usize(..tags.len())]);
        (0..30).map(&mut piece).collect::<String>()
    });
    let tool = crate::web_fetch();
    for page in pages {
        let server = Server::new([typed("text/html", &page)]);
        let text = call(tool.clone(), allow("web_fetch(127.0.0.1)"), json!({"url": server.url})).await.content;
        assert!((0..30).all(|n| text.contains(&format!("w{n}w"))), "{page}\n{text}");
    }
}
