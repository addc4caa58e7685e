//! Fills in the queries' templates.

/// For each query, the specification's values for validation, and how many rows it asks for.
const PARAMETERS: [(&[&str], Option<u32>); 22] = [
    (&["90"], None),
    (&["15", "BRASS", "EUROPE"], Some(100)),
    (&["BUILDING", "1995-03-15"], Some(10)),
    (&["1993-07-01"], None),
    (&["ASIA", "1994-01-01"], None),
    (&["1994-01-01", "0.06", "24"], None),
    (&["FRANCE", "GERMANY"], None),
    (&["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"], None),
    (&["green"], None),
    (&["1993-10-01"], Some(20)),
    (&["GERMANY", ":fraction"], None),
    (&["MAIL", "SHIP", "1994-01-01"], None),
    (&["special", "requests"], None),
    (&["1995-09-01"], None),
    (&["1996-01-01"], None),
    (&["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"], None),
    (&["Brand#23", "MED BOX"], None),
    (&["300"], Some(100)),
    (&["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"], None),
    (&["forest", "1994-01-01", "CANADA"], None),
    (&["SAUDI ARABIA"], Some(100)),
    (&["13", "31", "23", "29", "30", "18", "17"], None),
];

/// One SELECT that all three systems accept. Queries are numbered from 1.
pub fn query(number: u32, scale: f64) -> String {
    let (values, limit) = PARAMETERS[number as usize - 1];
    let template = tpchgen::q_and_a::queries::query(number.cast_signed()).unwrap();
    // The last first, since `:10` begins with `:1`.
    let fill = |text: String, (at, value): (usize, &&str)| text.replace(&format!(":{}", at + 1), value);
    let text = values.iter().enumerate().rfold(template.into(), fill);
    let text = text.replace(":fraction", &format!("{:.10}", 0.0001 / scale)).replace("day (3)", "day");
    let text = match text.replace(":s", "").split(';').collect::<Vec<_>>()[..] {
        [view, select, _drop, _] => {
            format!("{}) {select}", view.replacen("create view", "with", 1).replacen(") as", ") as (", 1))
        }
        _ => text.replace(';', ""),
    };
    limit.map_or(text.clone(), |limit| format!("{text} limit {limit}"))
}
