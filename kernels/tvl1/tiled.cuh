// Solves a level of any size in passes through device memory, each of several iterations.
//
// Tiles overlap by a margin of one patch for every four iterations, in which errors from the
// tile's edge spread and are thrown away. Each pair keeps its own place in the algorithm, and the
// last of its blocks to finish a pass decides what the next pass does; the host only launches
// passes until all pairs are finished.
//
// Near convergence the stopping rule checks every second iteration, and passes that short would
// be bound by memory. So a pass runs past checks and only records their sums. If one of them
// turns out to end the warp, the pass is run again, shorter, from the state that it left intact.
#pragma once
#include "warp.cuh"

// Where a pair stands. All zeros is the start.
struct Progress {
    int warp;  // `warps` for the pass that stores the flow, and one more when finished
    int n, next_check;
    int side;    // which copy of the state is current
    int repeat;  // the length that the last pass should have had, if it went too far
};

// In one pass. Only odd iterations are checked.
const int MOST_CHECKS = 7;

// What the blocks of a pair share.
struct Ledger {
    unsigned long long ticks[MOST_CHECKS];
    Progress progress;
    unsigned arrivals;
};

typedef unsigned long long WarpTicks[MOST_THREADS / 32][MOST_CHECKS];

struct Tvl1Tiled {
    Level level;
    Ledger *ledgers;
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
DEVICE void run_tile(const Tvl1Tiled &args, int pair, const Progress &now, int count, WarpTicks &ticks) {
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
        if (n >= now.next_check && n % 2 == 1) {
            const float change = patch.step_flow<true>(place, Isolated());
            const unsigned long long sum = warp_ticks(level, owned ? change : 0.0f);
            if (threadIdx.x % 32 == 0) ticks[threadIdx.x / 32][(n - now.n) / 2] = sum;
        } else {
            patch.step_flow<false>(place, Isolated());
        }
        __syncthreads();
        patch.step_duals(level, place, Isolated());
    }
    if (owned) {
        float4 *to = plane((1 - now.side) * STATE_PLANES);
        store_state(patch.u, to, stride);
        store_state(patch.v, to, stride);
    }
}

// How many iterations the next pass runs: up to the next check for certain, and past it by as
// many as the warp has had so far.
DEVICE int pass_length(const Tvl1Tiled &args, const Progress &now) {
    if (now.warp == args.level.warps) return 0;
    if (now.repeat > 0) return now.repeat;
    return min(min(max(now.next_check + 1 - now.n, now.n), args.level.iterations - now.n), 4 * args.widest_margin);
}

// Applies the stopping rule to a pass of `count` iterations whose changes are in `ticks`.
DEVICE Progress advanced(const Level &level, Progress now, int count, const volatile unsigned long long *ticks) {
    const int end = now.n + count;
    bool warp_ends = count == 0 || now.repeat > 0 || end == level.iterations;
    while (now.next_check < end) {
        const int n = now.next_check;
        now.next_check = next_check_after(level, n, ticks[(n - now.n) / 2]);
        if (now.next_check != CONVERGED) continue;
        if (n + 1 < end) return {now.warp, now.n, level.iterations, now.side, n + 1 - now.n};
        warp_ends = true;
        break;
    }
    count_work(level, count);
    return {now.warp + warp_ends, warp_ends ? 0 : end, now.next_check, 1 - now.side, 0};
}

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_tiled(const Tvl1Tiled args) {
    __shared__ WarpTicks ticks;
    const Level &level = args.level;
    const int pair = blockIdx.y;
    Ledger &ledger = args.ledgers[pair];
    Progress now = ledger.progress;
    if (now.warp > level.warps) return;
    if (now.n == 0) now.next_check = level.first_check;
    const int count = pass_length(args, now);
    if (threadIdx.x % 32 < MOST_CHECKS) ticks[threadIdx.x / 32][threadIdx.x % 32] = 0;
    run_tile(args, pair, now, count, ticks);

    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int check = max(now.next_check - now.n, 0) / 2; check < count / 2; check++) {
        unsigned long long sum = 0;
        for (int warp = 0; warp < blockDim.x / 32; warp++) sum += ticks[warp][check];
        atomicAdd(ledger.ticks + check, sum);
    }
    __threadfence();
    if (atomicAdd(&ledger.arrivals, 1) < gridDim.x - 1) return;
    __threadfence();
    ledger = {{}, advanced(level, now, count, ledger.ticks), 0};
    if (now.warp == level.warps) atomicAdd(args.finished, 1);
}
