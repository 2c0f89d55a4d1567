//! Chooses each token from the model's scores.

/// Tokens less likely than this share of the best one are never chosen.
const MIN_SHARE: f32 = 0.05;
/// A loop is a run of tokens that has come this many times in a row, over at least `LOOP_TOKENS`.
const LOOP_TURNS: usize = 3;
const LOOP_TOKENS: usize = 48;
/// Up to about this many tokens, a pass takes little longer than for one.
const MAX_DRAFT: usize = 7;

/// Draws a token. At temperature 0 it is the best one.
pub(crate) fn sample(scores: &[f32], temperature: f32, random: &mut fastrand::Rng) -> u32 {
    let numbered = || (0..).zip(scores.iter().copied());
    let (best, top) = numbered().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best });
    if temperature <= 0.0 {
        return best;
    }
    let floor = top + MIN_SHARE.ln();
    let likely = numbered().filter(|&(_, score)| score >= floor);
    let weights: Vec<_> = likely.map(|(token, score)| (token, ((score - top) / temperature).exp())).collect();
    let mut left = random.f32() * weights.iter().map(|(_, weight)| weight).sum::<f32>();
    for (token, weight) in weights {
        left -= weight;
        if left < 0.0 {
            return token;
        }
    }
    best
}

/// The token that would go round once more, if `written` ends in a loop.
pub(crate) fn looping_token(written: &[u32]) -> Option<u32> {
    (1..=written.len() / LOOP_TURNS).find_map(|period| {
        let tail = &written[written.len().checked_sub(LOOP_TOKENS.max(period * LOOP_TURNS))?..];
        (tail[period..] == tail[..tail.len() - period]).then(|| written[written.len() - period])
    })
}

/// A guess at what comes next, as edits and answers copy much: what followed the last tokens when they came before.
/// It is as long as the stretch that was the same.
pub(crate) fn draft(tokens: &[u32]) -> &[u32] {
    let same = |end: usize| {
        tokens[..end].iter().rev().zip(tokens.iter().rev()).take(MAX_DRAFT).take_while(|(a, b)| a == b).count()
    };
    let best = (1..tokens.len()).map(|end| (same(end), end)).max();
    best.map_or(&[], |(length, end)| &tokens[end..tokens.len().min(end + length)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(temperature: f32) -> [u32; 3] {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(7), [0; 3]);
        for _ in 0..4000 {
            counts[sample(&[0.0, 3f32.ln(), -5.0], temperature, &mut random) as usize] += 1;
        }
        counts
    }

    #[test]
    fn temperature_shapes_the_draw() {
        assert_eq!(counts(0.0), [0, 4000, 0]);
        assert!(matches!(counts(0.5), [330..470, _, 0]));
        assert!(matches!(counts(1.0), [900..1100, _, 0]));
    }

    #[test]
    fn drafts_what_followed_the_longest_match() {
        assert_eq!(draft(&[1, 2, 3, 4, 5, 9, 2, 8, 1, 2]), [3, 4]);
        assert!(draft(&[1, 2, 3]).is_empty());
    }

    #[test]
    fn finds_loops_and_lets_short_repeats_be() {
        assert_eq!(looping_token(&[1, 2, 3].repeat(16)), Some(1));
        assert_eq!(looping_token(&[1, 2, 3].repeat(15)), None);
        let sentence: Vec<u32> = (5..45).collect();
        assert_eq!(looping_token(&sentence.repeat(3)), Some(5));
        assert_eq!(looping_token(&sentence.repeat(2)), None);
    }
}
