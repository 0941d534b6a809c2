// Solves a level of any size in passes through device memory, each of up to eight iterations.
//
// Tiles overlap by a margin of one patch for every four iterations, in which errors from the
// tile's edge spread and are thrown away. Each pair keeps its own place in the algorithm, and the
// last of its blocks to finish a pass decides what the next pass does; the host only launches
// passes until all pairs are finished.
#pragma once
#include "warp.cuh"

// Where a pair stands. All zeros is the start.
struct Progress {
    unsigned long long ticks;
    int warp;  // `warps` for the pass that stores the flow, and one more when finished
    int n, next_check;
    int side;  // which copy of the state is current
    unsigned arrivals;
    int padding;
};

struct Tvl1Tiled {
    Level level;
    Progress *progress;
    unsigned *finished;  // counts pairs
    // Per pair, 64 planes of one vector per patch: two copies of the state, then the data term.
    Stack<float4> planes;
    int across, down;  // the patches of a tile
    int widest_margin;
};

const int STATE_PLANES = 24, DATA_PLANES = 16, PAIR_PLANES = 2 * STATE_PLANES + DATA_PLANES;

// How tiles of `length` patches cover a line of `patches`.
struct Cover {
    int step, count, margin;

    METHOD Cover(int patches, int length, int margin)
        : step(length - 2 * margin), count(max((patches - 2 * margin + step - 1) / step, 1)), margin(margin) {}

    METHOD bool owns(int tile, int patch) const {
        const int offset = patch - tile * step - margin;
        return (tile == 0 || offset >= 0) && (tile == count - 1 || offset < step);
    }
};

DEVICE void load_rows(float (&values)[4][4], const float4 *&from, int stride) {
    FOR_4(r) {
        const float4 row = *from;
        FOR_4(c) values[r][c] = element(row, c);
        from += stride;
    }
}

DEVICE void store_rows(const float (&values)[4][4], float4 *&to, int stride) {
    FOR_4(r) {
        *to = row_of(values, r);
        to += stride;
    }
}

DEVICE void load_state(Component &f, const float4 *&from, int stride) {
    load_rows(f.motion, from, stride);
    load_rows(f.px, from, stride);
    load_rows(f.py, from, stride);
}

DEVICE void store_state(const Component &f, float4 *&to, int stride) {
    store_rows(f.motion, to, stride);
    store_rows(f.px, to, stride);
    store_rows(f.py, to, stride);
}

// Runs `count` iterations from `now` on tile `blockIdx.x` of `pair`.
DEVICE void run_tile(const Tvl1Tiled &args, int pair, const Progress &now, int count) {
    const Level &level = args.level;
    const int margin = (count + 3) / 4, stride = args.planes.stride;
    const Cover across(args.planes.width, args.across, margin), down(args.planes.height, args.down, margin);
    const int tile_x = blockIdx.x % across.count, tile_y = blockIdx.x / across.count;
    if (tile_y >= down.count) return;
    const int left = 4 * tile_x * across.step, top = 4 * tile_y * down.step;
    const Place place(level, left, top, args.across, args.down);
    const bool owned = place.exists() && across.owns(tile_x, place.x / 4) && down.owns(tile_y, place.y / 4);
    // A thread without a patch reads the tile's first one, and writes nothing.
    const auto plane = [&](int index) {
        const int x = place.exists() ? place.x : left, y = place.exists() ? place.y : top;
        return &args.planes.at(pair * PAIR_PLANES + index, x / 4, y / 4);
    };

    float4 *data = plane(2 * STATE_PLANES);
    if (now.n > 0) {
#pragma unroll
        for (int i = 0; i < DATA_PLANES; i++) place.own->data[i] = data[(long long)i * stride];
    }
    Patch patch;
    if (now.warp == 0 && now.n == 0) {
        patch.start(level, pair, place);
    } else {
        const float4 *from = plane(now.side * STATE_PLANES);
        load_state(patch.u, from, stride);
        load_state(patch.v, from, stride);
    }
    if (now.warp == level.warps) return patch.store_flow(level, pair, place);
    if (now.n == 0) {
        linearise(level, pair, patch, place, left, top, args.across, args.down);
#pragma unroll 4
        for (int i = 0; owned && i < DATA_PLANES; i++) data[(long long)i * stride] = place.own->data[i];
    }

    patch.open_links(place);
    for (int n = now.n; n < now.n + count; n++) {
        __syncthreads();
        if (n == now.next_check) {
            const float change = place.exists() ? patch.step_flow<true>(place, Isolated()) : 0.0f;
            const unsigned long long ticks = warp_ticks(level, owned ? change : 0.0f);
            if (threadIdx.x % 32 == 0) {
                atomicAdd(&args.progress[pair].ticks, ticks);
                __threadfence();
            }
        } else if (place.exists()) {
            patch.step_flow<false>(place, Isolated());
        }
        __syncthreads();
        if (place.exists()) patch.step_duals(level, place, Isolated());
    }
    if (owned) {
        float4 *to = plane((1 - now.side) * STATE_PLANES);
        store_state(patch.u, to, stride);
        store_state(patch.v, to, stride);
    }
}

DEVICE Progress advanced(const Level &level, Progress now, int count, unsigned long long ticks) {
    now.n += count;
    if (now.n - 1 == now.next_check) now.next_check = next_check_after(level, now.n - 1, ticks);
    const bool warp_ends = count == 0 || now.next_check == CONVERGED || now.n == level.iterations;
    return {0, now.warp + warp_ends, warp_ends ? 0 : now.n, now.next_check, 1 - now.side, 0, 0};
}

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_tiled(const Tvl1Tiled args) {
    const Level &level = args.level;
    const int pair = blockIdx.y;
    Progress *progress = args.progress + pair;
    Progress now = *progress;
    if (now.warp > level.warps) return;
    if (now.n == 0) now.next_check = level.first_check;
    const int run = min(now.next_check + 1, level.iterations) - now.n;
    const int count = now.warp < level.warps ? min(run, 4 * args.widest_margin) : 0;
    run_tile(args, pair, now, count);

    __syncthreads();
    if (threadIdx.x == 0 && atomicAdd(&progress->arrivals, 1) == gridDim.x - 1) {
        __threadfence();
        *progress = advanced(level, now, count, atomicAdd(&progress->ticks, 0));
        count_work(level, count);
        if (now.warp == level.warps) atomicAdd(args.finished, 1);
    }
}
