//! Which cases are held out, and when one score beats another.

use serde::Serialize;

use crate::fingerprint::digest;
use crate::suite::Case;

/// How many standard errors a gain must exceed.
const MARGIN: f64 = 2.0;

/// The cases that the proposer sees, and those that it never does.
pub(super) struct Split<'a> {
    pub shown: Vec<&'a Case>,
    pub held_out: Vec<&'a Case>,
}

impl<'a> Split<'a> {
    /// Deals the cases of each kind in turn, in the order of their hashes, since authors tend to group like cases.
    pub fn of(cases: &'a [Case]) -> Self {
        let mut cases: Vec<_> = cases.iter().collect();
        cases.sort_by_cached_key(|case| (case.should_trigger, digest([&case.source])));
        let held_out = cases.iter().copied().step_by(2).collect();
        let shown = cases.iter().copied().skip(1).step_by(2).collect();
        Self { shown, held_out }
    }
}

/// How one text of a skill did on some cases.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Score {
    /// The runs that passed.
    pub passes: usize,
    /// All runs.
    pub runs: usize,
    /// The standard error of the pass rate, from how the repeats of each case differed.
    pub standard_error: f64,
}

impl Score {
    /// `passes` has, for each case, how many of its `repeats` passed.
    pub(super) fn of(passes: &[usize], repeats: usize) -> Self {
        let variance_of_mean = |&passes: &usize| {
            let rate = passes as f64 / repeats as f64;
            rate * (1.0 - rate) / repeats.saturating_sub(1).max(1) as f64
        };
        let standard_error = passes.iter().map(variance_of_mean).sum::<f64>().sqrt() / passes.len() as f64;
        Self { passes: passes.iter().sum(), runs: passes.len() * repeats, standard_error }
    }

    /// The share of runs that passed.
    pub fn rate(&self) -> f64 {
        self.passes as f64 / self.runs as f64
    }

    /// Whether it is higher than the other by more than repeats vary.
    pub fn beats(&self, other: &Self) -> bool {
        // A gain that equals the margin must not pass by a rounding error.
        self.rate() - other.rate() > MARGIN * self.standard_error.hypot(other.standard_error) + 1e-9
    }
}

#[cfg(test)]
mod tests {
    use super::Score;

    #[test]
    fn a_gain_counts_only_beyond_the_noise() {
        let beats = |after: &[usize], before: &[usize]| Score::of(after, 3).beats(&Score::of(before, 3));
        assert!(beats(&[3, 0, 0], &[0, 0, 0]));
        assert!(beats(&[3, 3, 2, 3], &[1, 0, 0, 1]));
        assert!(!beats(&[2, 0, 0], &[0, 0, 0]));
        assert!(!beats(&[3, 2, 2], &[2, 1, 2]));
        assert!(!beats(&[3, 3], &[3, 3]));
    }

    #[test]
    fn an_edit_that_does_nothing_seldom_wins_twice() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut score = || Score::of(&[(); 5].map(|()| (0..3).filter(|_| random.bool()).count()), 3);
        let wins = (0..10_000).filter(|_| score().beats(&score()) && score().beats(&score())).count();
        assert!(wins < 30, "{wins}");
    }
}
