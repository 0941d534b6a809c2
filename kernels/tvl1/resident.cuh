// Solves a whole level, all warps included, without its state ever leaving the chip.
//
// A team shares one pair, in bands of the full width. Blocks join teams in the order in which they
// start, so a launch has at most one team that waits for members. The host sees to it that such
// teams never fill the GPU.
#pragma once
#include "team.cuh"
#include "warp.cuh"

struct Tvl1Resident {
    Level level;
    // These three start as zeros.
    unsigned *tickets;
    unsigned long long *totals;  // two per pair
    uint4 *mailboxes;
    int team_size;
    int across, down;  // the patches of a band
};

// A team's sum of changes. Each warp adds its ticks and, in the low bits, a count of one. The
// two totals of a pair only grow and take turns, so neither needs a reset.
struct Tally {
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

// Runs the iterations of one warp of the image, and returns their number. `run` gets the first
// and the last iteration of each run, and whether the last is checked. A checked run leaves the
// next check in `tally`, behind a barrier.
template <typename Run>
DEVICE int converge(const Level &level, const Tally &tally, Run run) {
    int n = 0;
    for (int check = level.first_check; check != CONVERGED && n < level.iterations; check = tally.next_check) {
        const int last = min(check, level.iterations - 1);
        run(n, last, last == check);
        n = last + 1;
    }
    return n;
}

// What a block works on. In shared memory, it leaves the registers to the iterations.
struct Residence {
    int pair;
    Band band;
    Member member;
    Tally tally;
};

DEVICE void work(const Tvl1Resident &args, const Residence &home) {
    const Level &level = args.level;
    Patch patch = {};
    patch.load_flow(level, home.pair, Place(level, home.band));
    unsigned turn = 0;
#pragma unroll 1
    for (int warp = 0; warp < level.warps; warp++) {
        patch.offer_flow();
        linearise(level, home.pair, home.band);
        const Place place(level, home.band);
        const bool counts = kept(place.is_inside(level));
        Worker worker(level, patch, home.band, place, home.member, turn);
        turn += converge(level, home.tally, [&](int first, int last, bool is_checked) {
            worker.begin();
#pragma unroll 1
            for (int left = last - first - is_checked; left > 0; left--) worker.next();
            if (is_checked) home.tally.add(args.totals, worker.next_measured(counts));
            worker.end();
            meet();
        });
    }
    patch.offer_flow();
}

DEVICE void carry(const Tvl1Resident &args, Residence &home) {
    Tally &tally = home.tally;
    const Level &level = args.level;
    const bool leads = threadIdx.x % 32 == 0;
    Courier courier(home.member, home.band);
    for (int warp = 0; warp < level.warps; warp++) {
        linearise(level, home.pair, home.band);
        const int iterations = converge(level, home.tally, [&](int first, int last, bool is_checked) {
            courier.deliver<MOST_THREADS>(last + 1 - first);
            if (is_checked && leads) {
                const unsigned long long ticks = tally.collect(args.totals, args.team_size * (workers() / 32));
                tally.next_check = next_check_after(level, last, ticks);
            }
            __syncwarp();
            meet();
            if (is_checked && leads) tally.current ^= 1;
        });
        if (leads && !home.member.has_above) count_work(level, iterations);
    }
}

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_resident(const Tvl1Resident args) {
    __shared__ Residence home;
    if (threadIdx.x == 0) {
        const int ticket = atomicAdd(args.tickets, 1), pair = ticket / args.team_size;
        home = {pair,
                {0, 4 * args.down * (ticket % args.team_size), args.across, args.down},
                Member::of(args.mailboxes, ticket, gridDim.x, args.team_size),
                {{0, 0}, 2 * pair, 0}};
    }
    __syncthreads();
    home.band.clear_links();
    if (is_worker()) {
        work(args, home);
    } else {
        carry(args, home);
    }
    meet();
    float2 *const flow = args.level.flow.image(home.pair);
    home.band.for_each_pixel(args.level, [&](int x, int y, const float4 &offered) {
        flow[y * args.level.flow.pitch + x] = make_float2(offered.x * (1.0f / UNIT), offered.y * (1.0f / UNIT));
    });
}
