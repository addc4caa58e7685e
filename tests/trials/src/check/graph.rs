//! Which transactions must come before which. They have a serial order exactly if there is no cycle.

use std::collections::{HashMap, HashSet, VecDeque};

pub struct Graph {
    /// By node, those that must come before it.
    earlier: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(nodes: usize) -> Self {
        Self { earlier: vec![Vec::new(); nodes] }
    }

    pub fn add_node(&mut self) -> usize {
        self.earlier.push(Vec::new());
        self.earlier.len() - 1
    }

    pub fn order(&mut self, first: usize, second: usize) {
        if first != second {
            self.earlier[second].push(first);
        }
    }

    /// A short one, in which each node must come before the next.
    pub fn cycle(&self) -> Option<Vec<usize>> {
        let start = self.node_on_cycle()?;
        let (mut later, mut queue) = (HashMap::new(), VecDeque::from([start]));
        while !later.contains_key(&start) {
            let node = queue.pop_front()?;
            for &earlier in &self.earlier[node] {
                later.entry(earlier).or_insert_with(|| {
                    queue.push_back(earlier);
                    node
                });
            }
        }
        Some(std::iter::successors(Some(start), |node| Some(later[node]).filter(|next| *next != start)).collect())
    }

    /// A search in depth, without recursion, for an edge back to its own path.
    fn node_on_cycle(&self) -> Option<usize> {
        let (mut is_seen, mut on_path) = (vec![false; self.earlier.len()], HashSet::new());
        let roots: Vec<_> = (0..self.earlier.len()).collect();
        let mut path = vec![(None, roots.iter())];
        while let Some((node, edges)) = path.last_mut() {
            match edges.next() {
                Some(&next) if on_path.contains(&Some(next)) => return Some(next),
                Some(&next) if is_seen[next] => {}
                Some(&next) => {
                    is_seen[next] = true;
                    on_path.insert(Some(next));
                    path.push((Some(next), self.earlier[next].iter()));
                }
                None => {
                    on_path.remove(node);
                    path.pop();
                }
            }
        }
        None
    }
}
