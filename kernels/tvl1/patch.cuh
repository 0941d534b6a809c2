// One iteration, on a patch of 4 x 4 pixels that a thread keeps in its registers.
//
// The patches of a block form a rectangle, the tile. The data term lies in shared memory, and so
// do the links through which neighbouring patches trade their edges.
#pragma once
#include "level.cuh"

// With more threads on a multiprocessor, a patch would not fit in a thread's registers.
const int MOST_THREADS = 384;

// One value for each component of the flow, along one edge of a patch.
struct Edge {
    float4 u, v;
};

// A thread's part of shared memory.
//
// A link has one slot for both directions: a thread takes its neighbour's edge from it and, in
// the same half of the iteration, puts its own there. At the edge of a tile it stays zero.
struct Record {
    float4 data[16];  // see `data_term`
    Edge left_link, upper_link;
    float4 padding;  // an odd number of vectors spreads a warp's records over all banks
};

extern __shared__ Record records[];

// Where a patch lies.
struct Place {
    int x, y;  // its first pixel
    // How many of its columns and rows are in the image: 5 if the next patch is there too, and 0
    // for a thread without a patch. That one iterates on values which nothing reads.
    int columns, rows;
    bool has_left, has_upper;  // neighbours in this block
    Record *own;
    Edge *lower_link;

    // Thread `threadIdx.x` of a tile of `across` x `down` patches whose first pixel is (left, top).
    METHOD Place(const Level &level, int left, int top, int across, int down) {
        const int i = threadIdx.x % across, j = threadIdx.x / across;
        x = left + 4 * i;
        y = top + 4 * j;
        columns = clamp(level.flow.width - x, 0, i + 1 < across ? 5 : 4);
        rows = clamp(level.flow.height - y, 0, j + 1 < down ? 5 : 4);
        if (j >= down || rows == 0 || columns == 0) columns = rows = 0;
        has_left = i > 0;
        has_upper = j > 0;
        own = records + threadIdx.x;
        lower_link = &own[across].upper_link;
    }

    METHOD bool exists() const { return columns > 0; }
};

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

// A tile that trades nothing with other blocks.
struct Isolated {
    METHOD void await_above() const {}
    METHOD void await_below() const {}
    METHOD void send_up(const Edge &) const {}
    METHOD void send_down(const Edge &) const {}
};

struct Patch {
    Component u, v;

    // Takes the flow of `pair`, with dual fields of zero.
    METHOD void start(const Level &level, int pair, const Place &place) {
        FOR_4(r) FOR_4(c) {
            const int x = min(place.x + c, level.flow.width - 1), y = min(place.y + r, level.flow.height - 1);
            const float2 motion = level.flow.at(pair, x, y);
            u.motion[r][c] = motion.x * UNIT;
            v.motion[r][c] = motion.y * UNIT;
            u.px[r][c] = u.py[r][c] = v.px[r][c] = v.py[r][c] = 0.0f;
        }
    }

    METHOD void store_flow(const Level &level, int pair, const Place &place) const {
        FOR_4(r) FOR_4(c) if (r < place.rows && c < place.columns) {
            level.flow.at(pair, place.x + c, place.y + r) =
                make_float2(u.motion[r][c] * (1.0f / UNIT), v.motion[r][c] * (1.0f / UNIT));
        }
    }

    // Fills the links for the first iteration. A barrier must follow.
    METHOD void open_links(const Place &place) const {
        if (!place.has_left) place.own->left_link = Edge();
        if (!place.has_upper) place.own->upper_link = Edge();
        share_duals(place, Isolated());
    }

    // The first half of an iteration. With `measure`, it returns the squared change of the flow.
    template <bool measure, typename Blocks>
    METHOD float step_flow(const Place &place, const Blocks &blocks) {
        const Edge left = place.own->left_link;
        float change = 0.0f;
        // The top row comes last, which gives the edge from another block time to arrive.
#pragma unroll
        for (int r = 3; r > 0; r--) {
            step_flow_row<measure>(place, r, left, {row_of(u.py, r - 1), row_of(v.py, r - 1)}, change);
        }
        blocks.await_above();
        const Edge above = place.own->upper_link;
        step_flow_row<measure>(place, 0, left, above, change);
        repeat_last_pixels(place);

        const Edge top = {row_of(u.motion, 0), row_of(v.motion, 0)};
        blocks.send_up(top);
        if (place.has_upper) place.own->upper_link = top;
        if (place.has_left) place.own->left_link = {column_of(u.motion, 0), column_of(v.motion, 0)};
        return change;
    }

    // The second half of an iteration. Barriers must stand between the halves.
    template <typename Blocks>
    METHOD void step_duals(const Level &level, const Place &place, const Blocks &blocks) {
        Edge right = {column_of(u.motion, 3), column_of(v.motion, 3)};
        if (place.columns > 4) right = place.own[1].left_link;
#pragma unroll
        for (int r = 0; r < 3; r++) {
            step_duals_row(level, r, right, {row_of(u.motion, r + 1), row_of(v.motion, r + 1)});
        }
        blocks.await_below();
        Edge below = {row_of(u.motion, 3), row_of(v.motion, 3)};
        if (place.rows > 4) below = *place.lower_link;
        step_duals_row(level, 3, right, below);
        share_duals(place, blocks);
    }

private:
    template <typename Blocks>
    METHOD void share_duals(const Place &place, const Blocks &blocks) const {
        const Edge bottom = {row_of(u.py, 3), row_of(v.py, 3)};
        blocks.send_down(bottom);
        if (place.rows > 4) *place.lower_link = bottom;
        if (place.columns > 4) place.own[1].left_link = {column_of(u.px, 3), column_of(v.px, 3)};
    }

    DEVICE float divergence(const Component &f, int r, int c, const float4 &left, const float4 &above) {
        return (f.px[r][c] - (c > 0 ? f.px[r][c - 1] : element(left, r))) + (f.py[r][c] - element(above, c));
    }

    template <bool measure>
    METHOD void step_flow_row(const Place &place, int r, const Edge &left, const Edge &above, float &change) {
        FOR_4(c) {
            const float4 data = place.own->data[4 * r + c];
            const float rho = fmaf(data.y, v.motion[r][c], fmaf(data.x, u.motion[r][c], data.z));
            // Saturating to 0..1 is free on a multiply-add, so the clamp is shifted by a half.
            const float t = __saturatef(fmaf(rho, data.w, 0.5f)) - 0.5f;
            const float du = fmaf(t, data.x, divergence(u, r, c, left.u, above.u));
            const float dv = fmaf(t, data.y, divergence(v, r, c, left.v, above.v));
            u.motion[r][c] += du;
            v.motion[r][c] += dv;
            if (measure && r < place.rows && c < place.columns) change = fmaf(du, du, fmaf(dv, dv, change));
        }
    }

    // Pixels outside the image copy the last one inside. Differences across the image's edge are
    // then zero, and no other patch pays for a mask.
    METHOD void repeat_last_pixels(const Place &place) {
        if (place.columns > 0 && place.columns < 4) {
            FOR_4(c) if (c > 0 && c >= place.columns) FOR_4(r) {
                u.motion[r][c] = u.motion[r][c - 1];
                v.motion[r][c] = v.motion[r][c - 1];
            }
        }
        if (place.rows > 0 && place.rows < 4) {
            FOR_4(r) if (r > 0 && r >= place.rows) FOR_4(c) {
                u.motion[r][c] = u.motion[r - 1][c];
                v.motion[r][c] = v.motion[r - 1][c];
            }
        }
    }

    // Adds the gradient's step to a dual vector, and returns what it must then be divided by.
    DEVICE float step_dual(const Level &level, Component &f, int r, int c, const float4 &right, const float4 &below) {
        const float dx = (c < 3 ? f.motion[r][c + 1] : element(right, r)) - f.motion[r][c];
        const float dy = element(below, c) - f.motion[r][c];
        f.px[r][c] = fmaf(dx, level.tau, f.px[r][c]);
        f.py[r][c] = fmaf(dy, level.tau, f.py[r][c]);
        return fmaf(approximate_sqrt(fmaf(dx, dx, dy * dy)), level.tau_over_theta * (1.0f / UNIT), 1.0f);
    }

    DEVICE void scale_dual(Component &f, int r, int c, float factor) {
        f.px[r][c] *= factor;
        f.py[r][c] *= factor;
    }

    METHOD void step_duals_row(const Level &level, int r, const Edge &right, const Edge &below) {
        FOR_4(c) {
            const float divisor_u = step_dual(level, u, r, c, right.u, below.u);
            const float divisor_v = step_dual(level, v, r, c, right.v, below.v);
            // Roots and reciprocals issue at an eighth of the rate, so one reciprocal serves both.
            const float inverse = approximate_reciprocal(divisor_u * divisor_v);
            scale_dual(u, r, c, inverse * divisor_v);
            scale_dual(v, r, c, inverse * divisor_u);
        }
    }
};
