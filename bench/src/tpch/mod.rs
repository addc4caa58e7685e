//! A workload derived from TPC-H. The rows and the queries' texts come from the `tpchgen` crate; the specification is
//! the Transaction Processing Performance Council's. The figures are not TPC-H results.

mod duckdb;
mod queries;
mod sides;

use std::fmt::{Display, Write};

use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
use tpchgen::text::TextPool;

pub use self::duckdb::DuckDb;
pub use self::queries::query;
pub use self::sides::{copy, load, loosely, sorted};

/// Each table's name, columns and primary key.
#[rustfmt::skip]
pub const TABLES: [[&str; 3]; 8] = [
    ["region", "r_regionkey int, r_name char(25), r_comment varchar(152)", "r_regionkey"],
    ["nation", "n_nationkey int, n_name char(25), n_regionkey int, n_comment varchar(152)", "n_nationkey"],
    ["part",
        "p_partkey int, p_name varchar(55), p_mfgr char(25), p_brand char(10), p_type varchar(25), p_size int,
         p_container char(10), p_retailprice numeric(15, 2), p_comment varchar(23)",
        "p_partkey"],
    ["supplier",
        "s_suppkey int, s_name char(25), s_address varchar(40), s_nationkey int, s_phone char(15),
         s_acctbal numeric(15, 2), s_comment varchar(101)",
        "s_suppkey"],
    ["partsupp",
        "ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost numeric(15, 2), ps_comment varchar(199)",
        "ps_partkey, ps_suppkey"],
    ["customer",
        "c_custkey int, c_name varchar(25), c_address varchar(40), c_nationkey int, c_phone char(15),
         c_acctbal numeric(15, 2), c_mktsegment char(10), c_comment varchar(117)",
        "c_custkey"],
    ["orders",
        "o_orderkey int, o_custkey int, o_orderstatus char(1), o_totalprice numeric(15, 2), o_orderdate date,
         o_orderpriority char(15), o_clerk char(15), o_shippriority int, o_comment varchar(79)",
        "o_orderkey"],
    ["lineitem",
        "l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int, l_quantity numeric(15, 2),
         l_extendedprice numeric(15, 2), l_discount numeric(15, 2), l_tax numeric(15, 2), l_returnflag char(1),
         l_linestatus char(1), l_shipdate date, l_commitdate date, l_receiptdate date, l_shipinstruct char(25),
         l_shipmode char(10), l_comment varchar(44)",
        "l_orderkey, l_linenumber"],
];

/// The orders are divided into slices, of which the tables lack one at any time.
pub struct Warehouse {
    pub scale: f64,
    slices: i32,
    text: TextPool,
}

/// Puts the missing slice of the orders in, with their items, and takes another out.
pub struct Refresh {
    /// Tables, and their new rows with `|` between the values.
    pub inserts: [(&'static str, String); 2],
    pub deletes: String,
}

impl Warehouse {
    /// Comments are cut from `text_bytes` of prose.
    pub fn new(scale: f64, slices: i32, text_bytes: i32) -> Self {
        Self { scale, slices, text: TextPool::new(text_bytes, Distributions::static_default()) }
    }

    /// A table's rows while slice 0 is missing, with `|` between the values.
    pub fn rows(&self, table: &str) -> String {
        let (scale, words, text) = (self.scale, Distributions::static_default(), &self.text);
        match table {
            "region" => lines(RegionGenerator::new_with_distributions_and_text_pool(words, text)),
            "nation" => lines(NationGenerator::new_with_distributions_and_text_pool(words, text)),
            "part" => lines(PartGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, text)),
            "supplier" => lines(SupplierGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, text)),
            "partsupp" => lines(PartSuppGenerator::new_with_text_pool(scale, 1, 1, text)),
            "customer" => lines(CustomerGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, text)),
            "orders" => lines((1..self.slices).flat_map(|slice| self.orders(slice))),
            _ => lines((1..self.slices).flat_map(|slice| self.items(slice))),
        }
    }

    /// From slice `from` being missing to slice `to`. The numbers wrap around.
    pub fn refresh(&self, from: i32, to: i32) -> Refresh {
        let keys: Vec<_> = self.orders(to).iter().map(|order| order.o_orderkey).collect();
        let range = format!("BETWEEN {} AND {}", keys[0], keys[keys.len() - 1]);
        Refresh {
            inserts: [("orders", lines(self.orders(from))), ("lineitem", lines(self.items(from)))],
            deletes: format!(
                "DELETE FROM lineitem WHERE l_orderkey {range}; DELETE FROM orders WHERE o_orderkey {range}"
            ),
        }
    }

    fn orders(&self, slice: i32) -> OrderGenerator<'_> {
        let (part, words) = (slice % self.slices + 1, Distributions::static_default());
        OrderGenerator::new_with_distributions_and_text_pool(self.scale, part, self.slices, words, &self.text)
    }

    fn items(&self, slice: i32) -> LineItemGenerator<'_> {
        let (part, words) = (slice % self.slices + 1, Distributions::static_default());
        LineItemGenerator::new_with_distributions_and_text_pool(self.scale, part, self.slices, words, &self.text)
    }
}

fn lines(rows: impl IntoIterator<Item: Display>) -> String {
    let mut text = String::new();
    for row in rows {
        write!(text, "{row}").unwrap();
        // A row is shown with a `|` after its last value too.
        text.pop();
        text.push('\n');
    }
    text
}
