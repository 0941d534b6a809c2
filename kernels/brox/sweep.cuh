// Red-black sweeps on a tile of 64 x 64 pixels, of which each thread keeps 4 x 4 in its registers.
//
// The pixels beyond a tile's edge are missing, and the resulting error moves inward by two pixels
// per sweep. Tiles overlap by that margin, and each writes only the pixels outside its margins.
#pragma once
#include "system.cuh"

const int TILE = 64, TILE_PATCHES = TILE / 4, TILE_THREADS = TILE_PATCHES * TILE_PATCHES;

struct BroxSweeps {
    Stack<const float> system;
    Stack<const float2> from;
    Stack<float2> to;
    int sweeps;
    float keep;  // 1 - ω
};

enum Side { LEFT, TOP, RIGHT, BOTTOM };

// The (p, q) of a patch's two pixels of one colour on one side, for each thread.
typedef float4 Edges[4][TILE_THREADS];

struct SweptPatch {
    float2 step[4][4];
    float system[SYSTEM_PLANES][4][4];
    float right_links[4], lower_links[4];

    METHOD void load(const BroxSweeps &args, int pair, int x, int y) {
        const auto row = [&](int plane, int r) { return &args.system.at(SYSTEM_PLANES * pair + plane, x, y + r); };
        FOR_4(r) {
#pragma unroll
            for (int plane = 0; plane < SYSTEM_PLANES; plane++) {
                const float4 values = *(const float4 *)row(plane, r);
                FOR_4(c) system[plane][r][c] = element(values, c);
            }
            const float4 *steps = (const float4 *)&args.from.at(pair, x, y + r);
            const float4 halves[2] = {steps[0], steps[1]};
            FOR_4(c) step[r][c] = of_two(halves[c / 2], c % 2);
            if (x + 4 < args.system.width) right_links[r] = row(LEFT_LINK, r)[4];
        }
        if (y + 4 < args.system.height) {
            const float4 links = *(const float4 *)row(UPPER_LINK, 4);
            FOR_4(c) lower_links[c] = element(links, c);
        }
    }

    template <int colour>
    METHOD void share(Edges &edges) const {
        const int other = 1 - colour;
        edges[LEFT][threadIdx.x] = both(step[colour][0], step[colour + 2][0]);
        edges[TOP][threadIdx.x] = both(step[0][colour], step[0][colour + 2]);
        edges[RIGHT][threadIdx.x] = both(step[other][3], step[other + 2][3]);
        edges[BOTTOM][threadIdx.x] = both(step[3][other], step[3][other + 2]);
    }

    // Updates the pixels of `colour`, from the `edges` of the other colour.
    template <int colour>
    METHOD void relax(const Edges &edges, float keep) {
        // At the tile's edge, any finite value can stand in for the missing neighbour: either its
        // link has the weight 0, or the error stays within the margin.
        const auto from = [&](Side side, int offset) { return edges[side][(threadIdx.x + offset) % TILE_THREADS]; };
        const float4 left = from(RIGHT, -1), above = from(BOTTOM, -TILE_PATCHES);
        const float4 right = from(LEFT, 1), below = from(TOP, TILE_PATCHES);
        FOR_4(r) FOR_4(c) if ((r + c) % 2 == colour) {
            const auto at = [&](int plane) { return system[plane][r][c]; };
            float2 sum = make_float2(at(REST_P), at(REST_Q));
            add_weighted(sum, at(LEFT_LINK), c > 0 ? step[r][c - 1] : of_two(left, r / 2));
            add_weighted(sum, at(UPPER_LINK), r > 0 ? step[r - 1][c] : of_two(above, c / 2));
            add_weighted(sum, c < 3 ? system[LEFT_LINK][r][c + 1] : right_links[r],
                         c < 3 ? step[r][c + 1] : of_two(right, r / 2));
            add_weighted(sum, r < 3 ? system[UPPER_LINK][r + 1][c] : lower_links[c],
                         r < 3 ? step[r + 1][c] : of_two(below, c / 2));
            float2 &own = step[r][c];
            own.x = fmaf(at(GAIN_P), fmaf(at(COUPLING), own.y, sum.x), keep * own.x);
            own.y = fmaf(at(GAIN_Q), fmaf(at(COUPLING), own.x, sum.y), keep * own.y);
        }
    }

    DEVICE float4 both(float2 a, float2 b) { return make_float4(a.x, a.y, b.x, b.y); }
    // Half `i` of `two`. NVRTC 10.2 miscompiles this as a choice between two `make_float2` calls.
    DEVICE float2 of_two(float4 two, int i) { return make_float2(element(two, 2 * i), element(two, 2 * i + 1)); }
};

// Whether tile number `tile` of `count` in a line writes the pixel `offset` from its start.
DEVICE bool owns(int tile, int count, int offset, int margin) {
    return (tile == 0 || offset >= margin) && (tile == count - 1 || offset < TILE - margin);
}

KERNEL __launch_bounds__(TILE_THREADS, 1) brox_sweep(const BroxSweeps args) {
    __shared__ Edges edges[2];
    const int pair = blockIdx.z, margin = 2 * args.sweeps;
    const int column = threadIdx.x % TILE_PATCHES * 4, row = threadIdx.x / TILE_PATCHES * 4;
    const int x = blockIdx.x * (TILE - 2 * margin) + column, y = blockIdx.y * (TILE - 2 * margin) + row;
    const bool exists = x < args.system.width && y < args.system.height;
    SweptPatch patch = {};
    if (exists) patch.load(args, pair, x, y);
    for (int sweep = 0; sweep < args.sweeps; sweep++) {
        patch.share<1>(edges[1]);
        __syncthreads();
        patch.relax<0>(edges[1], args.keep);
        patch.share<0>(edges[0]);
        __syncthreads();
        patch.relax<1>(edges[0], args.keep);
    }
    FOR_4(r) FOR_4(c) if (c % 2 == 0 && exists) {
        if (owns(blockIdx.x, gridDim.x, column + c, margin) && owns(blockIdx.y, gridDim.y, row + r, margin)) {
            *(float4 *)&args.to.at(pair, x + c, y + r) = SweptPatch::both(patch.step[r][c], patch.step[r][c + 1]);
        }
    }
}
