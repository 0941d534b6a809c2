// The iterations, on a patch of 4 x 4 pixels that a thread keeps in its registers.
//
// An iteration first updates the flow, for which a pixel needs the dual fields to its left and
// above. It then updates the dual fields, for which a pixel needs the flow to its right and below.
// Yet patches exchange edges only once. Each patch computes a *partial* flow, which leaves out the
// dual fields of other patches. It sends the partial flow of its first row and column, and the dual
// fields of its last row and column. After the barrier, the patches on both sides of an edge
// *complete* the flow there, with the same subtraction.
//
// Pixels outside the image are zero in every field, and stay so.
#pragma once
#include "halo.cuh"

// One component of the flow, and its dual field times θ, indexed by row and then column.
struct Component {
    float motion[4][4], px[4][4], py[4][4];
};

DEVICE float4 row_of(const float (&values)[4][4], int row) {
    return make_float4(values[row][0], values[row][1], values[row][2], values[row][3]);
}

DEVICE float4 column_of(const float (&values)[4][4], int column) {
    return make_float4(values[0][column], values[1][column], values[2][column], values[3][column]);
}

DEVICE float4 minus(const float4 &a, const float4 &b) {
    return make_float4(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
}

// A multiply-add that is clamped to 0..1. Written in C++, it would compile to two instructions.
DEVICE float saturated_fma(float a, float b, float c) {
    asm("fma.rn.ftz.sat.f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c));
    return a;
}

// Completes the partial `value` of pixel (r, c) with the dual fields of the neighbouring patches.
DEVICE float completed(float value, int r, int c, const float4 &left, const float4 &above) {
    if (c == 0) value -= element(left, r);
    return r == 0 ? value - element(above, c) : value;
}

// How much the partial update moved a patch's flow.
struct Change {
    float inner;             // the sum of squares where the partial flow is complete
    float u[4][4], v[4][4];  // only the first row and column are used
};

struct Patch {
    Component u, v;

    METHOD void load_flow(const Tvl1Level &level, int pair, const PatchPosition &place) {
        FOR_4(r) FOR_4(c) if (place.is_inside(level, r, c)) {
            const float2 motion = level.flow.at(pair, place.x + c, place.y + r);
            u.motion[r][c] = motion.x * UNIT;
            v.motion[r][c] = motion.y * UNIT;
        }
    }

    // Copies the flow to shared memory, over the data term, where all threads of the block can read
    // it. Pixels outside the image are left with a data term of zero.
    METHOD void flow_to_shared() const {
        FOR_4(r) FOR_4(c) {
            records[threadIdx.x].data[4 * r + c] = make_float4(u.motion[r][c], v.motion[r][c], 0.0f, 0.0f);
        }
    }

    // The work from one barrier to the next. With `ends` it finishes an iteration, and with
    // `begins` it starts another. Doing both row by row spreads the shared-memory accesses and the
    // slow square roots evenly. The rows that other blocks wait for come first.
    template <bool ends, bool begins, bool measures>
    METHOD Change advance(const Tvl1Level &level, Neighbours &around, const HaloSender &sender) {
        const int near = sender.phase & 1, far = near ^ 1;
        Record &own = *around.own, &next = around.own[1];
        Edge right, below;
        Change change = {};
        if (ends) {
            below = around.bottom->edge[far];
            right = next.left[far];
            const float2 lower_left = around.bottom->corner[far], upper_right = next.top.corner[near];
            const Edge left = own.left[near], above = own.top.edge[near];
            complete(u, left.u, above.u, right.u, below.u, upper_right.x, lower_left.x);
            complete(v, left.v, above.v, right.v, below.v, upper_right.y, lower_left.y);
            step_duals(level, around, 3, right, below);
        }
        if (begins) {
            const Edge bottom = {row_of(u.py, 3), row_of(v.py, 3)};
            sender.send_down(bottom);
            if (ends) around.delay_duals(0);
            if (around.has_lower) around.bottom->edge[far] = bottom;
        }
        FOR_4(r) {
            float4 data[4];
            if (begins) FOR_4(c) data[c] = own.data[4 * r + c];
            if (ends && r < 3) step_duals(level, around, r, right, {row_of(u.motion, r + 1), row_of(v.motion, r + 1)});
            if (begins) step_partial_flow(data, r, change);
            if (begins && r == 0) {
                const Edge top = {row_of(u.motion, 0), row_of(v.motion, 0)};
                sender.send_up(top, make_float2(u.px[0][3], v.px[0][3]));
                if (ends) around.delay_duals(1), around.delay_duals(2);
                if (around.has_upper) own.top.edge[near] = top;
            }
        }
        if (begins) {
            if (around.has_right) next.left[far] = {column_of(u.px, 3), column_of(v.px, 3)};
            if (around.has_upper & around.has_right) next.top.corner[near] = make_float2(u.px[0][3], v.px[0][3]);
            if (around.has_left) own.left[near] = {column_of(u.motion, 0), column_of(v.motion, 0)};
            if (around.has_lower & around.has_left) around.bottom->corner[far] = make_float2(u.py[3][0], v.py[3][0]);
        }
        // Without this, the assembler would delay the sum and keep all its terms in registers.
        if (measures) change.inner = in_register(change.inner);
        return change;
    }

private:
    // Completes this patch's flow, and that of the neighbours' edges to its `right` and `below`.
    DEVICE void complete(Component &f, const float4 &left, const float4 &above, float4 &right, float4 &below,
                      float upper_right, float lower_left) {
        FOR_4(r) FOR_4(c) f.motion[r][c] = completed(f.motion[r][c], r, c, left, above);
        right = minus(right, column_of(f.px, 3));
        right.x -= upper_right;
        below.x -= lower_left;
        below = minus(below, row_of(f.py, 3));
    }

    DEVICE float divergence(const Component &f, int r, int c) {
        return (c > 0 ? f.px[r][c] - f.px[r][c - 1] : f.px[r][c]) + (r > 0 ? f.py[r][c] - f.py[r - 1][c] : f.py[r][c]);
    }

    METHOD void step_partial_flow(const float4 (&row)[4], int r, Change &change) {
        FOR_4(c) {
            const float4 data = row[c];
            const float rho = fmaf(data.y, v.motion[r][c], fmaf(data.x, u.motion[r][c], data.z));
            // Saturating to 0..1 is free on a multiply-add, so the clamp is shifted by a half.
            const float t = saturated_fma(rho, data.w, 0.5f) - 0.5f;
            const float du = change.u[r][c] = fmaf(t, data.x, divergence(u, r, c));
            const float dv = change.v[r][c] = fmaf(t, data.y, divergence(v, r, c));
            u.motion[r][c] += du;
            v.motion[r][c] += dv;
            if (r > 0 && c > 0) change.inner = fmaf(du, du, fmaf(dv, dv, change.inner));
        }
    }

    // Adds the gradient's step to a dual vector, and returns what it must then be divided by.
    DEVICE float step_dual(const Tvl1Level &level, const Neighbours &around, Component &f, int r, int c,
                           const float4 &right, const float4 &below) {
        const float dx = fmaf(around.before_column[c], f.motion[r][c], c < 3 ? f.motion[r][c + 1] : element(right, r));
        const float dy = fmaf(around.before_row[r], f.motion[r][c], element(below, c));
        f.px[r][c] = fmaf(dx, level.tau, f.px[r][c]);
        f.py[r][c] = fmaf(dy, level.tau, f.py[r][c]);
        return fmaf(approximate_sqrt(fmaf(dx, dx, dy * dy)), level.steepness, 1.0f);
    }

    DEVICE void scale_dual(Component &f, int r, int c, float factor) {
        f.px[r][c] *= factor;
        f.py[r][c] *= factor;
    }

    METHOD void step_duals(const Tvl1Level &level, const Neighbours &around, int r, const Edge &right,
                           const Edge &below) {
        FOR_4(c) {
            const float divisor_u = step_dual(level, around, u, r, c, right.u, below.u);
            const float divisor_v = step_dual(level, around, v, r, c, right.v, below.v);
            // Reciprocals issue at an eighth of the usual rate, so u and v share one.
            const float inverse = approximate_reciprocal(divisor_u * divisor_v);
            scale_dual(u, r, c, inverse * divisor_v);
            scale_dual(v, r, c, inverse * divisor_u);
        }
    }
};

// The squared change that an iteration makes to a patch's flow, from the `partial` change. Call
// this after the barrier that follows the partial update, with the new `phase`.
DEVICE float squared_change(const Change &partial, const Neighbours &around, unsigned phase) {
    const Edge left = around.own->left[phase & 1], above = around.own->top.edge[phase & 1];
    float sum = partial.inner;
    FOR_4(r) FOR_4(c) if (r == 0 || c == 0) {
        const float du = completed(partial.u[r][c], r, c, left.u, above.u);
        const float dv = completed(partial.v[r][c], r, c, left.v, above.v);
        sum = fmaf(du, du, fmaf(dv, dv, sum));
    }
    return sum;
}
