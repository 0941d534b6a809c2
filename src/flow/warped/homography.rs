//! The projective map of a plane, and its least-squares fit.

use crate::flow::Size;

/// A point of the first frame, and where it is in the second.
#[derive(Clone, Copy, Debug)]
pub struct Match {
    pub from: [f32; 2],
    pub to: [f32; 2],
}

/// A 3x3 matrix, row after row, that acts on (x, y, 1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Homography(pub [[f32; 3]; 3]);

/// The matrix's last entry is fixed, which leaves these unknown.
const UNKNOWNS: usize = 8;

/// A linear equation: the factors on the unknowns, and then the right side.
type Equation = [f64; UNKNOWNS + 1];

impl Homography {
    #[cfg(test)]
    pub const IDENTITY: Self = Self([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);

    #[inline(always)]
    pub fn apply(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let times = |row: [f32; 3]| row[0] * x + (row[1] * y + row[2]);
        let inverse = 1.0 / times(self.0[2]);
        [times(self.0[0]) * inverse, times(self.0[1]) * inverse]
    }

    /// The best fit to four or more matches in frames of `size`. There is none if they lie on a
    /// line, or if the map would send a part of the frame behind the camera.
    pub fn fit<'a>(matches: impl Iterator<Item = &'a Match>, size: Size) -> Option<Self> {
        // Coordinates from -1 to 1 keep the normal equations well conditioned.
        let (cx, cy) = (size.width as f64 / 2.0, size.height as f64 / 2.0);
        let unit = cx.max(cy);
        let centred = |[x, y]: [f32; 2]| [(f64::from(x) - cx) / unit, (f64::from(y) - cy) / unit];
        let mut normal = [[0.0; UNKNOWNS + 1]; UNKNOWNS];
        for point in matches {
            let ([x, y], [s, t]) = (centred(point.from), centred(point.to));
            let across = [x, y, 1.0, 0.0, 0.0, 0.0, -s * x, -s * y, s];
            let down = [0.0, 0.0, 0.0, x, y, 1.0, -t * x, -t * y, t];
            for (i, row) in normal.iter_mut().enumerate() {
                for (j, sum) in row.iter_mut().enumerate() {
                    *sum += across[i] * across[j] + down[i] * down[j];
                }
            }
        }
        let h = solve(normal)?;
        if h[6].abs() * cx + h[7].abs() * cy >= unit {
            return None;
        }
        // Back to pixels: first for the points that go in, and then for those that come out.
        let [top, middle, bottom] = [[h[0], h[1], h[2]], [h[3], h[4], h[5]], [h[6], h[7], 1.0]]
            .map(|[a, b, c]| [a / unit, b / unit, c - (a * cx + b * cy) / unit]);
        let row = |row: [f64; 3], centre| [0, 1, 2].map(|i| unit * row[i] + centre * bottom[i]);
        Some(Self([row(top, cx), row(middle, cy), bottom].map(|row| row.map(|h| h as f32))))
    }
}

/// Gauss-Jordan elimination, which needs no pivoting for normal equations.
fn solve(mut equations: [Equation; UNKNOWNS]) -> Option<[f64; UNKNOWNS]> {
    for k in 0..UNKNOWNS {
        let pivot = Some(equations[k][k]).filter(|&pivot| pivot > 1e-10)?;
        let leading = equations[k].map(|factor| factor / pivot);
        for equation in &mut equations {
            let share = equation[k];
            equation.iter_mut().zip(leading).for_each(|(factor, lead)| *factor -= share * lead);
        }
        equations[k] = leading;
    }
    Some(equations.map(|equation| equation[UNKNOWNS]))
}
