//! Random choices that can be replayed, and made simpler.
//!
//! A generator asks a [`Chooser`] for numbers, and arranges its code so that zero is always the simplest answer. Any
//! edit of the recorded [`Choices`] still replays to something that the generator could have made, so shrinking keeps
//! every invariant of the generator without knowing any.

use fastrand::Rng;

/// The numbers drawn for one part of a query, and the choices of the parts inside it.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    label: &'static str,
    numbers: Vec<usize>,
    parts: Vec<Choices>,
}

impl Choices {
    /// Every way to simplify these choices by one edit, boldest first.
    pub fn simplifications(&self) -> Vec<Self> {
        let edited = |edit: &dyn Fn(&mut Self)| {
            let mut copy = self.clone();
            edit(&mut copy);
            copy
        };
        let mut simpler = vec![Self::default()];
        self.collect_nearest(self.label, &mut simpler);
        for (position, _) in self.numbers.iter().enumerate().filter(|(_, number)| **number > 0) {
            simpler.push(edited(&|copy| copy.numbers[position] = 0));
            simpler.push(edited(&|copy| copy.numbers[position] -= 1));
        }
        for (position, part) in self.parts.iter().enumerate() {
            simpler.push(edited(&|copy| drop(copy.parts.remove(position))));
            for replacement in part.simplifications() {
                simpler.push(edited(&|copy| copy.parts[position] = replacement.clone()));
            }
        }
        simpler
    }

    /// The outermost parts inside this one that have `label`.
    fn collect_nearest(&self, label: &str, found: &mut Vec<Self>) {
        for part in &self.parts {
            if part.label == label { found.push(part.clone()) } else { part.collect_nearest(label, found) }
        }
    }
}

pub struct Chooser {
    /// `None` in a replay, where a number that the script lacks is zero.
    random: Option<Rng>,
    /// For each open part, outermost first: the script to follow, and what has been chosen so far.
    open: Vec<(Choices, Choices)>,
}

impl Chooser {
    pub fn random(seed: u64) -> Self {
        Self { random: Some(Rng::with_seed(seed)), open: vec![Default::default()] }
    }

    pub fn replay(script: Choices) -> Self {
        Self { random: None, open: vec![(script, Choices::default())] }
    }

    pub fn finish(mut self) -> Choices {
        self.open.swap_remove(0).1
    }

    pub fn enter(&mut self, label: &'static str) {
        let (script, made) = self.open.last().unwrap();
        let inner = script.parts.get(made.parts.len()).cloned().unwrap_or_default();
        self.open.push((inner, Choices { label, ..Choices::default() }));
    }

    pub fn leave(&mut self) {
        let (_, part) = self.open.pop().unwrap();
        self.open.last_mut().unwrap().1.parts.push(part);
    }

    /// A position in `weights`, each as likely as its weight. The first is the simplest, and its weight is not zero.
    pub fn weighted(&mut self, weights: &[usize]) -> usize {
        let (script, made) = self.open.last_mut().unwrap();
        let position = match &mut self.random {
            Some(random) => {
                let mut tickets = weights.iter().enumerate().flat_map(|(at, weight)| std::iter::repeat_n(at, *weight));
                tickets.nth(random.usize(..weights.iter().sum::<usize>()))
            }
            None => script.numbers.get(made.numbers.len()).copied().filter(|at| weights.get(*at) > Some(&0)),
        };
        made.numbers.push(position.unwrap_or(0));
        position.unwrap_or(0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.weighted(&vec![1; limit])
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.weighted(&[100 - chance, chance]) == 1
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn pick_weighted<T: Clone>(&mut self, options: &[(usize, T)]) -> T {
        let weights: Vec<_> = options.iter().map(|(weight, _)| *weight).collect();
        options[self.weighted(&weights)].1.clone()
    }
}
