// Solves a whole level, with all its image warps, without its state ever leaving the chip.
//
// A team solves one pair, in bands of the full width. Each block draws a ticket when it starts,
// which decides its team and band, so a launch has at most one team that waits for members.
// src/flow/cuda/permits.rs keeps such teams from filling the GPU.
#pragma once
#include "team.cuh"
#include "warp.cuh"

struct Tvl1Resident {
    Tvl1Level level;
    // These three start as zeros.
    unsigned *tickets;
    unsigned long long *totals;  // two per pair
    uint4 *halo_buffers;
    int team_size;
    int across, down;  // the patches of a band
};

// A team's sum of the flow's changes, for the convergence check. Each warp of threads adds its
// ticks (level.cuh) and, in the low bits, a count of one. A pair has two totals, which only grow
// and which the checks use alternately, so neither needs a reset.
struct ChangeSum {
    static const int COUNT_BITS = 12;

    unsigned long long seen[2];
    int current;  // the index of the total that is being added to
    int next_check;

    METHOD void add(unsigned long long *totals, unsigned long long ticks) const {
        if (threadIdx.x % 32 == 0) atomicAdd(totals + current, ticks << COUNT_BITS | 1);
    }

    // For one thread of the block: waits for all `warps` of the team and returns their sum.
    METHOD unsigned long long collect(const volatile unsigned long long *totals, int warps) {
        for (unsigned attempts = 0;; count_attempt(attempts)) {
            const unsigned long long added = totals[current] - seen[current % 2];
            if ((added & ((1 << COUNT_BITS) - 1)) == warps) {
                seen[current % 2] += added;
                return added >> COUNT_BITS;
            }
        }
    }
};

// Runs the iterations of one image warp, and returns their number. They are cut into runs that end
// at the convergence checks. `run` gets the first and the last iteration of each run, and whether
// the last is checked. If it is, `run` must set `changes.next_check` and then pass a barrier.
template <typename Run>
DEVICE int converge(const Tvl1Level &level, const ChangeSum &changes, Run run) {
    int n = 0;
    for (int check = level.first_check; check != CONVERGED && n < level.iterations; check = changes.next_check) {
        const int last = min(check, level.iterations - 1);
        run(n, last, last == check);
        n = last + 1;
    }
    return n;
}

// What a block works on. It is kept in shared memory, to leave the registers to the iterations.
struct BlockState {
    int pair;
    Band band;
    TeamMember member;
    ChangeSum changes;
};

DEVICE void run_compute_thread(const Tvl1Resident &args, const BlockState &state) {
    const Tvl1Level &level = args.level;
    Patch patch = {};
    patch.load_flow(level, state.pair, PatchPosition(level, state.band));
    unsigned phase = 0;
#pragma unroll 1
    for (int warp = 0; warp < level.warps; warp++) {
        patch.flow_to_shared();
        linearise(level, state.pair, state.band);
        const PatchPosition place(level, state.band);
        const bool counts = in_register(place.is_inside(level));
        ComputeThread thread(level, patch, state.band, place, state.member, phase);
        phase += converge(level, state.changes, [&](int first, int last, bool is_checked) {
            thread.begin();
#pragma unroll 1
            for (int left = last - first - is_checked; left > 0; left--) thread.next();
            if (is_checked) state.changes.add(args.totals, thread.next_measured(counts));
            thread.end();
            barrier();
        });
    }
    patch.flow_to_shared();
}

DEVICE void run_exchange_warp(const Tvl1Resident &args, BlockState &state) {
    ChangeSum &changes = state.changes;
    const Tvl1Level &level = args.level;
    const bool leads = threadIdx.x % 32 == 0;
    ExchangeWarp exchange(state.member, state.band);
    for (int warp = 0; warp < level.warps; warp++) {
        linearise(level, state.pair, state.band);
        const int iterations = converge(level, state.changes, [&](int first, int last, bool is_checked) {
            exchange.deliver<MOST_THREADS>(last + 1 - first);
            if (is_checked && leads) {
                const unsigned long long ticks =
                    changes.collect(args.totals, args.team_size * (compute_threads() / 32));
                changes.next_check = next_check_after(level, last, ticks);
            }
            __syncwarp();
            barrier();
            if (is_checked && leads) changes.current ^= 1;
        });
        if (leads && !state.member.has_above) count_work(level, iterations);
    }
}

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_resident(const Tvl1Resident args) {
    __shared__ BlockState state;
    if (threadIdx.x == 0) {
        const int ticket = atomicAdd(args.tickets, 1), pair = ticket / args.team_size;
        state = {pair,
                {0, 4 * args.down * (ticket % args.team_size), args.across, args.down},
                TeamMember::of(args.halo_buffers, ticket, gridDim.x, args.team_size),
                {{0, 0}, 2 * pair, 0}};
    }
    __syncthreads();
    state.band.clear_links();
    if (is_compute_thread()) {
        run_compute_thread(args, state);
    } else {
        run_exchange_warp(args, state);
    }
    barrier();
    float2 *const flow = args.level.flow.image(state.pair);
    state.band.for_each_pixel(args.level, [&](int x, int y, const float4 &motion) {
        flow[y * args.level.flow.pitch + x] = make_float2(motion.x * (1.0f / UNIT), motion.y * (1.0f / UNIT));
    });
}
