//! Logs go to standard error, one event a line.

use clap::ValueEnum;
use freshet_value::Error;
use tracing::level_filters::LevelFilter;

const FORMAT_VARIABLE: &str = "FRESHET_LOG_FORMAT";
const LEVEL_VARIABLE: &str = "FRESHET_LOG_LEVEL";

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logging {
    /// Lines for people, or JSON objects
    #[arg(long, global = true, value_name = "FORMAT", env = FORMAT_VARIABLE, default_value = "text")]
    log_format: Format,
    /// The least important events that are logged
    #[arg(long, global = true, value_name = "LEVEL", env = LEVEL_VARIABLE, default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

impl Logging {
    /// To be called while the process has one thread. Replicas inherit the choices.
    pub fn start(&self) {
        let chosen = [
            (FORMAT_VARIABLE, self.log_format.to_possible_value()),
            (LEVEL_VARIABLE, self.log_level.to_possible_value()),
        ];
        for (variable, value) in chosen {
            // SAFETY: there is no other thread that could be reading the environment.
            #[allow(unsafe_code)]
            value.inspect(|value| unsafe { std::env::set_var(variable, value.get_name()) });
        }
        let level = match self.log_level {
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).with_max_level(level);
        // Its complaint that the log's disk is full would go to the same place, and panic.
        let logger = logger.log_internal_errors(false);
        match self.log_format {
            Format::Text => logger.init(),
            Format::Json => {
                logger.json().flatten_event(true).init();
                std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
            }
        }
    }

    /// Tells of the error that ends the program.
    pub fn report(&self, error: &Error) {
        match self.log_format {
            Format::Text => print_error(error),
            Format::Json => {
                let [detail, context, hint] = [&error.detail, &error.context, &error.hint].map(Option::as_deref);
                tracing::error!(detail, context, hint, "{error}");
            }
        }
    }
}

pub fn print_error(error: &Error) {
    eprintln!("error: {}", error.message);
    for (label, text) in [("detail", &error.detail), ("context", &error.context), ("hint", &error.hint)] {
        text.iter().for_each(|text| eprintln!("{label}: {text}"));
    }
}
