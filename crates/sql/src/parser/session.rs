//! The statements about a session: transactions, settings, prepared statements and cursors.

use freshet_value::Result;

use super::{Parser, unsupported};
use crate::ast::{Command, Discard, Identifier, Statement, Transaction, TransactionModes};
use crate::lexer::Kind;
use crate::quote_identifier;

const ISOLATION_LEVELS: &[&str] =
    &["strict serializable", "serializable", "repeatable read", "read committed", "read uncommitted"];

/// Settings that the standard names with words of its own.
const SETTING_PHRASES: &[(&str, &str)] = &[
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
];

const DISCARDS: &[(&str, Discard)] = &[
    ("all", Discard::All),
    ("plans", Discard::Plans),
    ("sequences", Discard::Sequences),
    ("temp", Discard::Temporary),
    ("temporary", Discard::Temporary),
];

impl Parser<'_> {
    /// The statement that starts with `word`.
    pub(super) fn transaction(&mut self, word: &str) -> Result<Transaction> {
        match word {
            "start" => {
                self.expect("transaction")?;
                return self.transaction_modes().map(Transaction::Start);
            }
            "savepoint" => return self.identifier().map(Transaction::Savepoint),
            "release" => return self.savepoint_name().map(Transaction::Release),
            _ => {}
        }
        self.eat_any(&["work", "transaction"]);
        if word == "begin" {
            return self.transaction_modes().map(Transaction::Begin);
        }
        if word == "rollback" && self.eat("to") {
            return self.savepoint_name().map(Transaction::RollbackTo);
        }
        self.refuse(&word.to_ascii_uppercase(), &["prepared"])?;
        if self.eat("and chain") {
            return Ok(Transaction::Chain { commits: matches!(word, "commit" | "end") });
        }
        self.eat("and no chain");
        Ok(if matches!(word, "commit" | "end") { Transaction::Commit } else { Transaction::Rollback })
    }

    fn savepoint_name(&mut self) -> Result<Identifier> {
        self.eat("savepoint");
        self.identifier()
    }

    fn transaction_modes(&mut self) -> Result<TransactionModes> {
        let mut modes = TransactionModes::default();
        let mut after_comma = false;
        while after_comma || !self.at_statement_end() {
            if self.eat("isolation level") {
                modes.isolation = Some(self.eat_any(ISOLATION_LEVELS).ok_or_else(|| self.unexpected())?);
            } else if self.eat_any(&["deferrable", "not deferrable"]).is_none() {
                modes.read_only = Some(self.expect_choice(&[("read only", true), ("read write", false)])?);
            }
            after_comma = self.eat(",");
        }
        Ok(modes)
    }

    pub(super) fn set(&mut self) -> Result<Command> {
        self.refuse("SET", &["session authorization", "transaction snapshot"])?;
        if self.eat("constraints") {
            let names = if self.eat("all") { Vec::new() } else { self.list(Self::name)? };
            let deferred = self.expect_choice(&[("deferred", true), ("immediate", false)])?;
            return Ok(Command::SetConstraints { names, deferred });
        }
        if self.eat("session characteristics as transaction") {
            return Ok(Command::Transaction(Transaction::SetDefaultModes(self.transaction_modes()?)));
        }
        let local = self.eat_any(&["local", "session"]) == Some("local");
        if self.eat("transaction") {
            return Ok(Command::Transaction(Transaction::SetModes(self.transaction_modes()?)));
        }
        let position = self.position();
        let assigns = matches!(self.token_after(1).text, "=" | "to" | ".");
        let (name, value) = if assigns {
            self.setting_assignment()?
        } else {
            self.furthest = self.next + usize::from(self.at_identifier());
            let text = self.expect_choice(&[
                ("time zone", "timezone"),
                ("names", "client_encoding"),
                ("schema", "search_path"),
                ("role", "role"),
            ])?;
            self.refuse("SET TIME ZONE", &["interval"])?;
            let value = if text == "timezone" && self.eat("local") { None } else { self.setting_value(text)? };
            (Identifier { text: text.to_owned(), position }, value)
        };
        Ok(Command::Set { name, value, local })
    }

    /// `name = value`; no value is DEFAULT.
    pub(super) fn setting_assignment(&mut self) -> Result<(Identifier, Option<String>)> {
        let name = self.setting_name()?;
        self.eat_any(&["=", "to"]).ok_or_else(|| self.unexpected())?;
        let value = self.setting_value(&name.text)?;
        Ok((name, value))
    }

    pub(super) fn setting_name(&mut self) -> Result<Identifier> {
        let position = self.position();
        let text = match self.choose(SETTING_PHRASES) {
            Some(name) => name.to_owned(),
            None => self.name()?.to_string().to_ascii_lowercase(),
        };
        Ok(Identifier { text, position })
    }

    fn setting_value(&mut self, setting: &str) -> Result<Option<String>> {
        // For `cluster` the word is the name of a cluster.
        if setting != "cluster" && self.eat("default") {
            return Ok(None);
        }
        let mut values = self.list(Self::plain_value)?;
        if matches!(setting, "search_path" | "schema") {
            values.iter_mut().for_each(|schema| *schema = quote_identifier(schema));
        }
        Ok(Some(values.join(", ")))
    }

    pub(super) fn reset(&mut self) -> Result<Command> {
        if self.eat("all") { Ok(Command::ResetAll) } else { self.setting_name().map(Command::Reset) }
    }

    pub(super) fn discard(&mut self) -> Result<Command> {
        self.expect_choice(DISCARDS).map(Command::Discard)
    }

    pub(super) fn prepare(&mut self) -> Result<Command> {
        if self.token_after(1).is_string() {
            self.refuse("PREPARE", &["transaction"])?;
        }
        let name = self.identifier()?;
        let types = if self.at("(") { self.bracketed_list(Self::type_name)? } else { Vec::new() };
        self.expect("as")?;
        Ok(Command::Prepare { name, types, statement: Box::new(self.parsed(Self::query_or_write)?) })
    }

    pub(super) fn execute(&mut self) -> Result<Command> {
        let name = self.identifier()?;
        let arguments = if self.at("(") { self.bracketed_list(Self::expression)? } else { Vec::new() };
        Ok(Command::Execute { name, arguments })
    }

    pub(super) fn deallocate(&mut self) -> Result<Command> {
        self.eat("prepare");
        self.identifier_or_all().map(Command::Deallocate)
    }

    pub(super) fn identifier_or_all(&mut self) -> Result<Option<Identifier>> {
        if self.eat("all") { Ok(None) } else { self.identifier().map(Some) }
    }

    pub(super) fn declare(&mut self) -> Result<Statement> {
        let name = self.identifier()?;
        while self.eat_any(&["no scroll", "insensitive", "asensitive"]).is_some() {}
        self.refuse("DECLARE ...", &["binary", "scroll"])?;
        self.expect("cursor")?;
        let is_held = self.eat_any(&["with hold", "without hold"]) == Some("with hold");
        self.expect("for")?;
        Ok(Statement::Declare { name, is_held, statement: Box::new(self.parsed(Self::query_or_subscribe)?) })
    }

    pub(super) fn fetch(&mut self) -> Result<Command> {
        // A direction's word is the cursor's name if nothing else could be.
        if !matches!(self.token_after(1).text, "" | ";" | "with") {
            self.refuse("FETCH", &["prior", "first", "last", "absolute", "relative", "backward"])?;
            self.eat_any(&["next", "forward"]);
        }
        let position = self.position();
        let count = if self.eat("all") {
            None
        } else if matches!(self.token().kind, Kind::Number | Kind::Operator) {
            let count = u64::try_from(self.integer()?).ok().filter(|count| *count > 0);
            Some(count.ok_or_else(|| unsupported("FETCH of fewer than one row", position))?)
        } else {
            Some(1)
        };
        self.eat_any(&["from", "in"]);
        Ok(Command::Fetch { cursor: self.identifier()?, count, options: self.with_options()? })
    }
}
