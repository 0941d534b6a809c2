// One iteration: set up each pixel's equations, average them over a window, and solve.
#pragma once
#include "expand.cuh"

struct Iteration {
    Expansion frames;
    const int2 *pairs;  // the indices of each pair's two frames
    Stack<const float2> from;
    Stack<float2> to;
    float edge_factors[2];  // at 0 and 1 pixels from an edge, and at 2 to 4
    float determinant_bias;
};

// gxx, gxy, gyy, qx and qy.
struct Terms {
    float values[5];
};

#define FOR_TERMS(k) _Pragma("unroll") for (int k = 0; k < 5; k++)

DEVICE float edge_factor(const Iteration &args, int distance) {
    return distance < 2 ? args.edge_factors[0] : distance < 5 ? args.edge_factors[1] : 1.0f;
}

// One column of one pair, with what its pixels share.
struct Column {
    const float4 *a_main, *b_main;
    const float *a_cross, *b_cross;
    int x;
    float trust;

    METHOD Column(const Iteration &args, int pair, int x) : x(x) {
        const int2 frames = args.pairs[pair];
        a_main = args.frames.main.image(frames.x);
        b_main = args.frames.main.image(frames.y);
        a_cross = args.frames.cross.image(frames.x);
        b_cross = args.frames.cross.image(frames.y);
        trust = edge_factor(args, x) * edge_factor(args, args.to.width - 1 - x);
    }

    // Has no branches, so that the loads of several rows can be in flight together.
    METHOD Terms terms(const Iteration &args, int y, float2 motion) const {
        const int width = args.to.width, height = args.to.height;
        const float to_x = x + motion.x, to_y = y + motion.y, left = floorf(to_x), top = floorf(to_y);
        const bool inside = to_x >= 0.0f && to_x < width - 1 && to_y >= 0.0f && to_y < height - 1;
        const int upper = inside ? (int)top * width + (int)left : 0, lower = inside ? upper + width : 0;
        const int next = inside ? 1 : 0;
        const Bilinear weights(to_x - left, to_y - top);
        const float4 a = a_main[y * width + x];
        const float4 p = b_main[upper], q = b_main[upper + next], r = b_main[lower], s = b_main[lower + next];
        const float a_xy = a_cross[y * width + x];
        const float b_xy = weights.mix(b_cross[upper], b_cross[upper + next], b_cross[lower], b_cross[lower + next]);

        // M and d are twice their size here, and `scale` makes up for it.
        const float mxx = a.z + (inside ? weights.mix(p.z, q.z, r.z, s.z) : a.z);
        const float myy = a.w + (inside ? weights.mix(p.w, q.w, r.w, s.w) : a.w);
        const float mxy = 0.5f * (a_xy + (inside ? b_xy : a_xy));
        const float bx = a.x - (inside ? weights.mix(p.x, q.x, r.x, s.x) : 0.0f);
        const float by = a.y - (inside ? weights.mix(p.y, q.y, r.y, s.y) : 0.0f);
        const float dx = fmaf(mxy, motion.y, fmaf(mxx, motion.x, bx));
        const float dy = fmaf(myy, motion.y, fmaf(mxy, motion.x, by));
        const float half = 0.5f * trust * (edge_factor(args, y) * edge_factor(args, height - 1 - y));
        const float scale = half * half;
        return {{scale * fmaf(mxx, mxx, mxy * mxy), scale * ((mxx + myy) * mxy), scale * fmaf(myy, myy, mxy * mxy),
                 scale * fmaf(mxx, dx, mxy * dy), scale * fmaf(mxy, dx, myy * dy)}};
    }
};

DEVICE float2 solve(const Terms &terms, float bias) {
    const float gxx = terms.values[0], gxy = terms.values[1], gyy = terms.values[2];
    const float qx = terms.values[3], qy = terms.values[4];
    const float inverse = approximate_reciprocal(fmaf(gxx, gyy, -gxy * gxy) + bias);
    return make_float2(fmaf(gyy, qx, -gxy * qy) * inverse, fmaf(gxx, qy, -gxy * qx) * inverse);
}

// The default window, a box of 13 x 13, in one kernel.
//
// A block walks down a strip, 13 rows at a time. Cut into runs of 13, a line's window sums are
// each the tail of one run plus the head of the next. That takes three additions per sum and,
// unlike a running sum, no subtraction that would leave an edge's rounding error in a flat region.
const int BOX = 13, BOX_STRIP = STRIP - (BOX - 1), BOX_RUNS = (BOX_STRIP + BOX - 1) / BOX;

#define FOR_BOX(i) _Pragma("unroll") for (int i = 0; i < BOX; i++)

struct BoxIteration {
    Iteration iteration;
    int rows_per_block;  // a multiple of 13, so that the sums do not depend on it
};

// The window sums of the 13 pixels whose first window starts at `line`.
DEVICE void sum_run(const float *line, Terms (&sums)[BOX], int k) {
    float tail = 0.0f, head = 0.0f;
    FOR_BOX(i) sums[BOX - 1 - i].values[k] = tail += line[BOX - 1 - i];
    FOR_BOX(i) if (i > 0) sums[i].values[k] += head += line[BOX - 1 + i];
}

KERNEL __launch_bounds__(STRIP, 3) farneback_iterate_box(const BoxIteration box) {
    // The odd pitches put the runs of a warp in different banks.
    __shared__ float column_sums[5][BOX][STRIP + 1];
    __shared__ float2 solved[BOX][BOX_RUNS * BOX];
    const Iteration &args = box.iteration;
    const int i = threadIdx.x, pair = blockIdx.z, width = args.to.width, height = args.to.height;
    const int left = blockIdx.x * BOX_STRIP, top = blockIdx.y * box.rows_per_block;
    const int bottom = min(top + box.rows_per_block, height);
    const Column column(args, pair, clamp(left + i - BOX / 2, 0, width - 1));
    const float2 *flow = &args.from.at(pair, column.x, 0);
    if (i < 5 * BOX) column_sums[i / BOX][i % BOX][STRIP] = 0.0f;

    Terms tails[BOX] = {};
    // The first round only fills `tails`.
    for (int y = top - BOX; y < bottom; y += BOX) {
        float2 motion[BOX];
        FOR_BOX(r) motion[r] = flow[clamp(y + r + BOX / 2, 0, height - 1) * width];
        Terms head = {};
        FOR_BOX(r) {
            const Terms terms = column.terms(args, clamp(y + r + BOX / 2, 0, height - 1), motion[r]);
            FOR_TERMS(k) {
                head.values[k] += terms.values[k];
                column_sums[k][r][i] = r + 1 < BOX ? head.values[k] + tails[r + 1].values[k] : head.values[k];
            }
            tails[r] = terms;
        }
#pragma unroll
        for (int r = BOX - 2; r > 0; r--) FOR_TERMS(k) tails[r].values[k] += tails[r + 1].values[k];
        if (y < top) continue;

        __syncthreads();
        if (i < BOX * BOX_RUNS) {
            const int r = i % BOX, start = i / BOX * BOX;
            Terms sums[BOX];
            FOR_TERMS(k) sum_run(&column_sums[k][r][start], sums, k);
            // Sums in place of means scale the determinant by the square of the window's area.
            FOR_BOX(c) solved[r][start + c] = solve(sums[c], args.determinant_bias * (BOX * BOX * BOX * BOX));
        }
        __syncthreads();
        if (i < BOX_STRIP && left + i < width) {
            FOR_BOX(r) if (y + r < bottom) args.to.at(pair, left + i, y + r) = solved[r][i];
        }
    }
}

// Any other window, in two kernels.
struct WindowIteration {
    Iteration iteration;
    Stack<float> terms;    // five per pair
    const float *weights;  // for the offsets -radius..radius
    int radius;
};

KERNEL farneback_terms(const WindowIteration window) {
    const Iteration &args = window.iteration;
    const int x = pixel_x(), y = pixel_y(), pair = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    const Terms terms = Column(args, pair, x).terms(args, y, args.from.at(pair, x, y));
    FOR_TERMS(k) window.terms.at(5 * pair + k, x, y) = terms.values[k];
}

KERNEL __launch_bounds__(STRIP) farneback_solve(const WindowIteration window) {
    __shared__ Terms columns[STRIP];
    const Iteration &args = window.iteration;
    const int i = threadIdx.x, radius = window.radius, pair = blockIdx.z, y = blockIdx.y;
    const int x = blockIdx.x * (STRIP - 2 * radius) + i - radius;
    Terms column = {};
    for (int t = -radius; t <= radius; t++) FOR_TERMS(k) {
        const float term = window.terms.at(5 * pair + k, clamp(x, 0, args.to.width - 1), clamp(y + t, 0, args.to.height - 1));
        column.values[k] = fmaf(window.weights[t + radius], term, column.values[k]);
    }
    columns[i] = column;
    __syncthreads();
    if (i < radius || i >= STRIP - radius || x >= args.to.width) return;

    Terms mean = {};
    for (int t = -radius; t <= radius; t++) FOR_TERMS(k) {
        mean.values[k] = fmaf(window.weights[t + radius], columns[i + t].values[k], mean.values[k]);
    }
    args.to.at(pair, x, y) = solve(mean, args.determinant_bias);
}
