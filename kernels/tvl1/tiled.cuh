// Solves a level of any size in passes through device memory, each of several iterations.
//
// A team works on one tile. The pixels beyond a tile's edge are missing, and the resulting error
// moves inward by one pixel per iteration. So tiles overlap by a margin of one patch for every four
// iterations, whose results are thrown away. No block waits for a convergence sum within a pass, so
// a band can finish once as many later bands have started as the pass has iterations. A tile can
// thus be a strip of the full height, even if its bands do not all fit on the chip.
//
// A launch is one pass of every pair. Its blocks take band after band, in order, and the last
// block to leave decides what the next pass does. The host launches until all pairs are finished.
#pragma once
#include "team.cuh"
#include "tiles.cuh"
#include "warp.cuh"

// The greatest width of a tile, in patches. Wider bands would lose less to the margins, but would
// have longer halo messages.
const int WIDEST_TILE = 96;

DEVICE void run_compute_thread(const Tvl1Tiled &args, const Assignment &job) {
    const Tvl1Level &level = args.level;
    Patch patch = {};
    load_patch(args, job, patch);
    if (job.now.n == 0) {
        patch.flow_to_shared();
        linearise(level, job.pair, job.band);
        store_data(args, job);
    } else {
        barrier();
    }

    const PatchPosition place(level, job.band);
    const bool counts = in_register(job.owns(level, place));
    ComputeThread thread(level, patch, job.band, place, job.member, 0);
    thread.begin();
    const unsigned &begun = thread.sender.phase;
    for (;;) {
#pragma unroll 1
        for (const int end = min(max(job.pass.measured, begun | 1), job.pass.count); begun < end;) thread.next();
        if (begun == job.pass.count) break;
        const unsigned long long ticks = thread.next_measured(counts);
        if (threadIdx.x % 32 == 0) atomicAdd(args.pair_states[job.pair].ticks + (begun - 1) / 2, ticks);
    }
    thread.end();
    store_patch(args, job, patch);
}

DEVICE void run_exchange_warp(const Tvl1Tiled &args, const Assignment &job) {
    if (job.now.n == 0) {
        linearise(args.level, job.pair, job.band);
    } else {
        barrier();
    }
    ExchangeWarp exchange(job.member, job.band);
    exchange.deliver<WIDEST_TILE>(job.pass.count);
    exchange.clear_buffers();
}

// Takes the next band of an unfinished pair. If none is left, `job.pair` is `args.pairs` or more.
DEVICE void assign(const Tvl1Tiled &args, Assignment &job) {
    for (;;) {
        const int ticket = atomicAdd(&args.counts->tickets, 1), pair = job.pair = ticket / bands_of_pair(args);
        if (pair >= args.pairs) return;
        const Progress now = args.pair_states[pair].progress;
        if (now.warp < args.level.warps) {
            job = Assignment::of(args, ticket, pair, now);
            return;
        }
        atomicMax(&args.counts->tickets, (pair + 1) * bands_of_pair(args));
    }
}

// Waits for `job` to be assigned, and returns whether there is one.
DEVICE bool starts(const Tvl1Tiled &args, const Assignment &job) {
    barrier();
    if (job.pair >= args.pairs) return false;
    job.band.clear_links();
    return true;
}

// The exchange warp calls this once its block has no more bands. The last block to do so applies
// the stopping rule to every pair, and resets the counters for the next launch.
DEVICE void finish_pass(const Tvl1Tiled &args) {
    const Tvl1Level &level = args.level;
    const int lane = threadIdx.x % 32;
    __threadfence();
    if (!__any_sync(~0u, lane == 0 && atomicAdd(&args.counts->exits, 1) == gridDim.x - 1)) return;
    __threadfence();
    for (int pair = lane; pair < args.pairs; pair += 32) {
        PairState &pair_state = args.pair_states[pair];
        const Progress now = pair_state.progress;
        if (now.warp == level.warps) continue;
        const Progress next = advanced(level, now, Pass::after(level, now, 4 * args.margin), pair_state.ticks);
        pair_state = {{}, next};
        if (next.warp == level.warps) atomicAdd(&args.counts->finished, 1);
    }
    if (lane == 0) args.counts->tickets = args.counts->exits = 0;
}

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_tiled(const Tvl1Tiled args) {
    // The exchange warp finishes a band first, and takes the next assignment while the compute
    // threads store their patches. That is why there are two assignments.
    __shared__ Assignment jobs[2];
    if (is_compute_thread()) {
        for (int slot = 0; starts(args, jobs[slot]); slot ^= 1) run_compute_thread(args, jobs[slot]);
        return;
    }
    for (int slot = 0;; slot ^= 1) {
        if (threadIdx.x % 32 == 0) assign(args, jobs[slot]);
        __syncwarp();
        if (!starts(args, jobs[slot])) return finish_pass(args);
        run_exchange_warp(args, jobs[slot]);
    }
}
