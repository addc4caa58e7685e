//! The lines for each physical operator. A fused `Linear` is shown as details of the operator that applies it.

use freshet_expr::{Linear, Scalar, SortKey};

use super::{Examined, Explainer, Node, abridged, list};
use crate::{
    ApplyKind, Bounds, ColumnBounds, DataflowOperator, DeltaPath, InnerJoin, Join, JoinInput, JoinKind, JoinRows,
    Merge, OwnOperator, Plan, QueryOperator, SkipScan, Source,
};

/// The operators of one executor, as EXPLAIN shows them.
pub(super) trait Explain: OwnOperator {
    const IS_MAINTAINED: bool;

    fn explain(&self, explainer: &mut Explainer) -> Node;
}

impl Explain for QueryOperator {
    const IS_MAINTAINED: bool = false;

    fn explain(&self, explainer: &mut Explainer) -> Node {
        match self {
            Self::Lookup { source, ranges, reverse, linear, limit } => {
                let mut node = explainer.source("Lookup", *source);
                node.title += &format!(" {}", abridged(ranges.iter().map(|range| explainer.bounds(range)), "ranges"));
                node.title.extend(reverse.then_some(" in reverse"));
                node.title.extend(limit.iter().map(|limit| format!(" limit {}", explainer.scalar(limit, &[]))));
                explainer.with_linear(node, linear)
            }
            Self::SkipScan(scan) => explainer.skip_scan(scan),
            Self::Analyze { input } => explainer.plan(input),
            Self::Join(join) => explainer.join(join),
            Self::Apply { input, subquery, kind, .. } => {
                let input = explainer.plan(input);
                explainer.apply(*kind, input, |explainer| explainer.plan(subquery))
            }
            Self::Merge(merge) => explainer.merge(merge),
        }
    }
}

impl Explain for DataflowOperator {
    const IS_MAINTAINED: bool = true;

    fn explain(&self, explainer: &mut Explainer) -> Node {
        match self {
            Self::Temporal { from, until, .. } => {
                let mut node = explainer.over("Temporal", self.children());
                for (word, bounds) in [("from", from), ("until", until)] {
                    node.details
                        .extend(bounds.iter().map(|bound| format!("{word} {}", explainer.scalar(bound, &node.names))));
                }
                node
            }
            Self::Join(join) => explainer.inner_join(join),
            Self::DeltaJoin { paths } => {
                Node::over("DeltaJoin", paths.iter().map(|path| explainer.path(path)).collect())
            }
            Self::Negate { .. } => explainer.over("Negate", self.children()),
        }
    }
}

/// What a dataflow's operator reads for one changed row, if that can be much more than what changes in its result.
fn costly_change<X>(plan: &Plan<X>) -> Option<&'static str> {
    match plan {
        Plan::Reduce { aggregates, .. } => {
            aggregates.iter().any(|it| it.reads_whole_group()).then_some("its whole group")
        }
        Plan::Window { window, .. } => match window.reach() {
            None => Some("its whole partition"),
            Some(_) => window.reads_frames().then_some("the frames that it is in"),
        },
        _ => None,
    }
}

impl Explainer<'_> {
    pub(super) fn plan<X: Explain>(&mut self, plan: &Plan<X>) -> Node {
        let mut node = self.physical_operator(plan);
        node.details
            .extend(costly_change(plan).filter(|_| X::IS_MAINTAINED).map(|what| format!("a change reads {what}")));
        if let Some(Examined { descents, rows }) = self.examined.get(&std::ptr::from_ref(plan).addr()) {
            node.details.push(format!("descents {descents}, rows examined {rows}"));
        }
        node
    }

    fn physical_operator<X: Explain>(&mut self, plan: &Plan<X>) -> Node {
        match plan {
            Plan::Values { rows } => self.values(rows),
            Plan::Read { source, linear } => self.with_linear(self.source("Read", *source), linear),
            Plan::Local(id) => self.local(*id),
            Plan::Let { id, value, body } => {
                let value = self.plan(value);
                self.let_in(*id, value, |explainer| explainer.plan(body))
            }
            Plan::Recursive { id, base, step, distinct, .. } => {
                let base = self.plan(base);
                self.recursive(*id, *distinct, base, |explainer| explainer.plan(step))
            }
            Plan::Fixpoint { id, arity, step, limit } => {
                self.fixpoint((*id, *arity), *limit, |explainer| explainer.plan(step))
            }
            Plan::Linear { linear, .. } => {
                let node = self.over("Linear", plan.children());
                self.with_linear(node, linear)
            }
            Plan::Expand { input, function, linear } => {
                let mut input = self.plan(input);
                input.resize(linear.input_arity.saturating_sub(function.arity()));
                self.with_linear(Self::expand(input, function), linear)
            }
            Plan::Reduce { input, group, aggregates } => {
                let input = self.plan(input);
                self.reduce(input, group, aggregates)
            }
            Plan::Window { input, window } => Self::window(self.plan(input), window),
            Plan::TopK { input, group, order, limit, offset } => {
                let input = self.plan(input);
                self.top_k(input, group, order, [limit, offset])
            }
            Plan::Union { .. } => self.over("Union", plan.children()),
            Plan::Except { .. } => self.over("Except", plan.children()),
            Plan::Own(own) => own.explain(self),
        }
    }

    fn over<X: Explain>(&mut self, title: &str, children: Vec<&Plan<X>>) -> Node {
        Node::over(title, children.into_iter().map(|child| self.plan(child)).collect())
    }

    fn source(&self, verb: &str, source: Source) -> Node {
        let (kind, (name, columns)) = match source {
            Source::Stored(id) => ("", self.objects.describe(id)),
            Source::Index(id) => ("index ", self.objects.describe(id)),
        };
        Node::leaf(format!("{verb} {kind}{name}"), columns)
    }

    fn with_linear(&self, mut node: Node, linear: &Linear) -> Node {
        let keeps_all = linear.projection.iter().copied().eq(0..node.names.len() + linear.maps.len());
        node.resize(linear.input_arity);
        if !linear.maps.is_empty() {
            let definitions = self.define(&mut node, &linear.maps);
            node.details.push(format!("map {definitions}"));
        }
        if !linear.filters.is_empty() {
            node.details.push(format!("filter {}", self.conjunction(&linear.filters, &node.names)));
        }
        node.project(&linear.projection);
        node.details.extend((!keeps_all).then(|| format!("project ({})", list(&node.names))));
        node
    }

    /// As `(= 7, = 'a', >= 1 and < 5)`: a condition for each column of the key in turn.
    fn bounds(&self, bounds: &Bounds) -> String {
        let parts = self.conditions(bounds);
        if parts.is_empty() { "in order".into() } else { format!("({})", list(parts)) }
    }

    fn conditions(&self, bounds: &Bounds) -> Vec<String> {
        let equal = bounds.equal.iter().map(|key| format!("= {}", self.scalar(&key.value, &[])));
        equal.chain(bounds.next.iter().map(|next| self.limits(next))).collect()
    }

    fn limits(&self, bounds: &ColumnBounds) -> String {
        let limits = [(">", &bounds.low), ("<", &bounds.high)].into_iter().filter_map(|(sign, limit)| {
            let (value, inclusive) = limit.as_ref()?;
            Some(format!("{sign}{} {}", if *inclusive { "=" } else { "" }, self.scalar(value, &[])))
        });
        limits.reduce(|low, high| format!("{low} and {high}")).unwrap_or_else(|| "not null".into())
    }

    /// Its bounds are shown as `(= 7, each, >= 1)`.
    fn skip_scan(&self, scan: &SkipScan) -> Node {
        let bounds = |range: &Bounds| {
            let mut parts = self.conditions(range);
            parts.iter_mut().skip(range.equal.len()).for_each(|limits| limits.insert_str(0, "each "));
            parts.resize(scan.prefix.len(), "each".into());
            format!("({})", list(parts.into_iter().chain(scan.within.iter().map(|within| self.limits(within)))))
        };
        let mut node = self.source("SkipScan", Source::Index(scan.index));
        node.title += &format!(" {}", abridged(scan.ranges.iter().map(bounds), "ranges"));
        node.title.extend(scan.reverse.then_some(" in reverse"));
        node.title += &format!(" limit {}", self.scalar(&scan.limit, &[]));
        self.with_linear(node, &scan.linear)
    }

    fn merge(&mut self, merge: &Merge) -> Node {
        let input = self.plan(&merge.input);
        let pairs = self.apply(ApplyKind::Cross, input, |explainer| explainer.plan(&merge.subquery));
        let rows = self.with_linear(pairs, &merge.linear);
        let mut node = self.top_k(rows, &[], &merge.order, [&Some(merge.limit.clone()), &merge.offset]);
        node.title += " by merging";
        node
    }

    fn key(&self, key: &[SortKey], names: &[String]) -> String {
        format!("({})", list(key.iter().map(|part| self.scalar(&part.value, names))))
    }

    fn join(&mut self, join: &Join) -> Node {
        let sides = [&join.left, &join.right].map(|input| (self.plan(&input.rows), input));
        self.pairs(sides, join.kind, &join.on, &join.linear)
    }

    fn inner_join(&mut self, join: &InnerJoin) -> Node {
        let sides = [&join.left, &join.right].map(|input| match &input.rows {
            JoinRows::Computed(plan) => (self.plan(plan), input),
            JoinRows::Index(id) => (self.source("Shared", Source::Index(*id)), input),
        });
        self.pairs(sides, JoinKind::Inner, &[], &join.linear)
    }

    fn pairs<R>(&self, sides: [(Node, &JoinInput<R>); 2], kind: JoinKind, on: &[Scalar], linear: &Linear) -> Node {
        let has_key = !sides[0].1.key.is_empty();
        let spans = sides.each_ref().map(|(node, input)| {
            input.span.as_ref().map(|ends| list(ends.iter().map(|end| self.scalar(end, &node.names))))
        });
        let [(left, left_key), (right, right_key)] = sides.map(|(mut node, input)| {
            let key = self.key(&input.key, &node.names);
            node.resize(input.arity);
            (node, key)
        });
        let keys = has_key.then(|| format!("on {left_key} = {right_key}"));
        let keys = match (keys, spans) {
            (Some(keys), [Some(left), Some(right)]) => format!("{keys} where ({left}) overlaps ({right})"),
            (None, [Some(left), Some(right)]) => format!("where ({left}) overlaps ({right})"),
            (keys, _) => keys.unwrap_or_else(|| "of all pairs".into()),
        };
        let names = [&left.names[..], &right.names].concat();
        let mut node = Node::over(format!("Join {kind:?} {keys}"), vec![left, right]);
        node.details.extend((!on.is_empty()).then(|| format!("match {}", self.conjunction(on, &names))));
        if kind.keeps_right() {
            node.names = names;
        }
        self.with_linear(node, linear)
    }

    fn path(&self, path: &DeltaPath) -> Node {
        let mut node = self.with_linear(self.source("Changes to", Source::Index(path.index)), &path.linear);
        for step in &path.steps {
            let mut lookup = self.source("Lookup", Source::Index(step.index));
            lookup.title += &format!(" by {}", self.key(&step.key, &node.names));
            lookup.names.splice(..0, node.names.drain(..));
            let lookup = self.with_linear(lookup, &step.linear);
            node.names.clone_from(&lookup.names);
            node.inputs.push(lookup);
        }
        node
    }
}
