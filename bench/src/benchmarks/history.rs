//! Reading one object's history of sizes, among those of many objects and of few. The collector is run fast, to take
//! as many samples as a week of hourly ones.

use freshet_support::{Freshet, Session, eventually};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, median_seconds};
use crate::servers::prepare;

const HISTORY: &str = "mz_internal.mz_object_arrangement_size_history";
const HOURS_IN_A_WEEK: u32 = 168;

struct Sampled {
    session: Session,
    object: String,
    _server: Freshet,
}

pub fn run(effort: Effort) -> Vec<Figure> {
    let samples = effort.count(HOURS_IN_A_WEEK);
    let mut servers = [1000, 10].map(|objects| Sampled::start(effort.count(objects), samples));
    let [many, few] = effort.rounds(5, || servers.each_mut().map(|it| it.read(samples, effort.count(100))));
    vec![Figure::new("a week of one object of 1,000", Unit::Seconds, &many).beside("of 10", &few).at_most(3.0)]
}

impl Sampled {
    fn start(objects: u32, samples: u32) -> Self {
        let server = Freshet::start();
        let mut session = server.connect();
        session.run("CREATE TABLE numbers (n int); INSERT INTO numbers VALUES (1)");
        (0..objects).for_each(|index| session.run(&format!("CREATE INDEX plus_{index} ON numbers ((n + {index}))")));
        let object = session.rows("SELECT id FROM mz_indexes WHERE name = 'plus_5'").remove(0);

        session.run("ALTER SYSTEM SET arrangement_size_collection_interval = '20ms'");
        let last = format!("SELECT 1 FROM {HISTORY} WHERE object_id = '{object}' OFFSET {samples} - 1");
        eventually("the samples are taken", || session.rows(&last).pop());
        session.run("ALTER SYSTEM RESET arrangement_size_collection_interval");
        Self { session, object, _server: server }
    }

    fn read(&mut self, samples: u32, times: u32) -> f64 {
        let sql = format!(
            "SELECT collection_timestamp, size FROM {HISTORY} WHERE object_id = $1
             ORDER BY collection_timestamp DESC LIMIT {samples}"
        );
        let read = prepare(&mut self.session, &sql);
        median_seconds(times, || {
            assert_eq!(self.session.client().query(&read, &[&self.object]).unwrap().len(), samples as usize);
        })
    }
}
