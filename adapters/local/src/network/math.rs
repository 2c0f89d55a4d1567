//! The arithmetic between a decoder's matrices, written so that it vectorizes.

const LANES: usize = 16;

/// Runs `work` with the widest vector instructions that the processor has. It must be marked `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Scales each stretch of `values` that is as long as `weights` to a root mean square of 1, and weighs it.
pub(super) fn normalize(values: &mut [f32], weights: &[f32], epsilon: f32) {
    for values in values.chunks_mut(weights.len()) {
        let squares = reduce(values, 0.0, |sum, value| sum + value * value, |a, b| a + b);
        let scale = (squares / values.len() as f32 + epsilon).sqrt().recip();
        values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= scale * weight);
    }
}

pub(super) fn add(values: &mut [f32], more: &[f32]) {
    values.iter_mut().zip(more).for_each(|(value, more)| *value += more);
}

/// Multiplies each value by the SiLU of its gate.
pub(super) fn gate(values: &mut [f32], gates: &[f32]) {
    vectorized(
        #[inline(always)]
        || values.iter_mut().zip(gates).for_each(|(value, &gate)| *value *= gate / (1.0 + exp(-gate))),
    );
}

pub(super) fn softmax(scores: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            let larger = |a: f32, b: f32| if a > b { a } else { b };
            let top = reduce(scores, f32::NEG_INFINITY, larger, larger);
            scores.iter_mut().for_each(|score| *score = exp(*score - top));
            let share = reduce(scores, 0.0, |a, b| a + b, |a, b| a + b).recip();
            scores.iter_mut().for_each(|score| *score *= share);
        },
    );
}

/// Folds in lanes, since the compiler may not reorder one running sum of floats.
#[inline(always)]
fn reduce(values: &[f32], start: f32, fold: impl Fn(f32, f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane = fold(*lane, value));
    }
    lanes.into_iter().fold(rest.iter().copied().fold(start, fold), join)
}

/// Right to five digits. The standard library's is a call for each value, which would take a third of the time.
#[inline(always)]
fn exp(power: f32) -> f32 {
    // After adding this, a float's lowest bits are its nearest integer.
    const ROUNDER: f32 = 12_582_912.0;
    // Far smaller results would give subnormal products, which are slow.
    let power = power.clamp(-40.0, 40.0);
    let rounded = power * std::f32::consts::LOG2_E + ROUNDER;
    let rest = power - (rounded - ROUNDER) * std::f32::consts::LN_2;
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * (1.0 / 24.0 + rest * (1.0 / 120.0)))));
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

/// A matrix inside a slice.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    values: &'a [f32],
    /// The rows, and then the columns.
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    /// Each row begins `stride` values after the one before.
    pub fn new(values: &'a [f32], [rows, columns]: [usize; 2], stride: usize) -> Self {
        assert!(rows > 0 && (rows - 1) * stride + columns <= values.len());
        Self { values, shape: [rows, columns], strides: [stride, 1] }
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// `scale * self * other`, row by row.
    #[allow(unsafe_code, reason = "gemm takes pointers")]
    pub fn multiply(self, other: Self, scale: f32) -> Vec<f32> {
        let ([rows, depth], [other_rows, columns]) = (self.shape, other.shape);
        assert_eq!(depth, other_rows);
        let mut product = vec![0.0; rows * columns];
        let [[left_row, left_column], [right_row, right_column]] =
            [self, other].map(|it| it.strides.map(|n| n as isize));
        // SAFETY: `new` has checked that each view lies inside its slice, and the product has room for every cell.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                rows, columns, depth,
                product.as_mut_ptr(), 1, columns as isize, false,
                self.values.as_ptr(), left_column, left_row,
                other.values.as_ptr(), right_column, right_row,
                0.0, scale, false, false, false, gemm::Parallelism::None,
            );
        };
        product
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_right_to_five_digits() {
        for power in (-4000..4000).map(|step| step as f32 / 100.0) {
            assert!((super::exp(power) / power.exp() - 1.0).abs() < 1e-5, "{power}");
        }
    }
}
