//! The grammar, from outside: most cases are the lines of the two SQL files beside this one.

use freshet_sql::ast::{Command, Definition, ExprKind, Literal, Statement};
use freshet_sql::{MAX_DEPTH, MAX_TEXT_BYTES, parse, parse_expression, quote_identifier, quote_literal};
use freshet_value::SqlState;

const EQUIVALENT: &str = include_str!("equivalent.sql");

fn cases(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with("--"))
}

/// The tree of `text` without its positions.
fn shape(text: &str) -> String {
    let tree = parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    let is_position = |line: &&str| line.starts_with("position: ") || line.starts_with("span: ");
    format!("{tree:#?}").lines().map(str::trim).filter(|line| !is_position(line)).collect()
}

fn literal(text: &str) -> Literal {
    match parse_expression(text).unwrap().kind {
        ExprKind::Literal(literal) => literal,
        other => panic!("{other:?}"),
    }
}

#[test]
fn spellings_give_the_same_tree() {
    for case in cases(EQUIVALENT) {
        let (first, others) = case.split_once(" == ").unwrap();
        for other in others.split(" == ") {
            assert_eq!(shape(first), shape(other), "{case}");
        }
    }
}

#[test]
fn errors_say_what_and_where() {
    for case in cases(include_str!("refused.sql")) {
        let mut text = case.split_once(" => ").unwrap().0.replace('¦', "");
        let error = parse(&text).expect_err(case);
        text.insert(error.position.expect(case), '¦');
        assert_eq!(format!("{text} => {} {}", error.code, error.message), case);
    }
}

#[test]
fn literals_have_their_values() {
    assert_eq!(literal("-9223372036854775808"), Literal::Integer(i64::MIN));
    assert_eq!(literal("- -9223372036854775808"), Literal::Decimal("9223372036854775808".into()));
    assert_eq!(literal("-1.50E+3"), Literal::Decimal("-1.50e+3".into()));
    assert_eq!(literal("'A' -- and\n 'b'"), Literal::String("Ab".into()));
}

#[test]
fn spans_cover_their_text() {
    let text = "SELECT 'é' ; /* a */ CREATE VIEW s . \"V\" AS (SELECT 1) -- b\n;";
    let statements = parse(text).unwrap();
    assert_eq!(&text[statements[0].span.clone()], "SELECT 'é'");
    let Statement::Command(Command::Definition(definition)) = &statements[1].statement else { panic!() };
    let Definition::CreateView(view) = &**definition else { panic!() };
    assert_eq!(&text[view.name.span.clone()], "s . \"V\"");
    assert_eq!(&text[view.query.span.clone()], "(SELECT 1)");
    assert_eq!(parse_expression("a * b + c").unwrap().position, 6);
}

#[test]
fn quoted_text_parses_as_itself() {
    assert_eq!(quote_identifier("plain_1"), "plain_1");
    for text in ["select", "time", "left", "Upper", "1st", "a\"b'c\\", "水"] {
        let ExprKind::Column(name) = parse_expression(&quote_identifier(text)).unwrap().kind else { panic!() };
        assert_eq!(name.parts, [text]);
        assert_eq!(literal(&quote_literal(text)), Literal::String(text.into()));
    }
}

#[test]
fn depth_is_limited_however_it_is_reached() {
    let shapes = [
        ("SELECT ", "(", "1", ")"),
        ("SELECT ", "NOT ", "a", ""),
        ("SELECT ", "", "1", "+1"),
        ("SELECT ", "", "1", "::int"),
        ("SELECT ", "", "(a)", ".b"),
        ("SELECT ", "f(", "1", ")"),
        ("SELECT ARRAY", "[", "1", "]"),
        ("", "(", "SELECT 1", ")"),
        ("", "", "SELECT 1", " UNION SELECT 1"),
        ("", "WITH w AS (", "SELECT 1", ") SELECT 1"),
        ("SELECT FROM ", "", "t", " CROSS JOIN t"),
        ("SELECT FROM ", "t JOIN ", "t", " ON a"),
        ("SELECT GROUP BY ", "GROUPING SETS (", "a", ")"),
    ];
    let check = move || {
        for (start, open, middle, close) in shapes {
            let text = |depth| format!("{start}{}{middle}{}", open.repeat(depth), close.repeat(depth));
            assert!(parse(&text(MAX_DEPTH - 10)).is_ok(), "{}", text(2));
            assert_eq!(parse(&text(MAX_DEPTH + 1)).unwrap_err().code, SqlState::STATEMENT_TOO_COMPLEX, "{}", text(2));
        }
        let chains_in_brackets = format!("SELECT {}1{}", "(".repeat(50), format!("{})", "+1".repeat(50)).repeat(50));
        assert_eq!(parse(&chains_in_brackets).unwrap_err().code, SqlState::STATEMENT_TOO_COMPLEX);
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn only_the_size_of_the_text_limits_a_list() {
    assert!(parse(&format!("INSERT INTO t VALUES (1){}", ",(1)".repeat(100_000))).is_ok());
    let ExprKind::Or(operands) = parse_expression(&format!("a{}", " OR a = 1".repeat(10_000))).unwrap().kind else {
        panic!()
    };
    assert_eq!(operands.len(), 10_001);
    assert_eq!(parse(&" ".repeat(MAX_TEXT_BYTES + 1)).unwrap_err().code, SqlState::STATEMENT_TOO_COMPLEX);
}

#[test]
fn damaged_statements_fail_at_a_place_in_their_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let statements: Vec<Vec<char>> =
        cases(EQUIVALENT).flat_map(|case| case.split(" == ")).map(|text| text.chars().collect()).collect();
    for _ in 0..20_000 {
        let [head, tail] = [(); 2].map(|()| random.choice(&statements).unwrap());
        let text: String =
            head[..random.usize(..=head.len())].iter().chain(&tail[random.usize(..=tail.len())..]).collect();
        if let Err(error) = parse(&text) {
            assert!(error.position.is_some_and(|position| text.is_char_boundary(position)), "{text}: {error}");
        }
    }
}
