// Solves a whole level, all warps included, without its state ever leaving the chip.
//
// A team of blocks shares one pair. Each block holds a band of the full width, and trades one
// row with the bands above and below in each half of an iteration.
//
// Blocks join teams in the order in which they start, so a launch has at most one team that waits
// for members. The host sees to it that such teams never fill the GPU.
#pragma once
#include "team.cuh"
#include "warp.cuh"

struct Tvl1Resident {
    Level level;
    // These three start as zeros.
    unsigned *tickets;
    unsigned long long *tallies;  // two per pair
    uint4 *mailboxes;             // one per band
    int team_size;
    int across, down;  // the patches of a band
};

// The edges from the band below lie behind the records.
DEVICE Edge *lowest_links() { return (Edge *)(records + blockDim.x); }

// One iteration, as the warps with patches run it.
struct Worker {
    const Tvl1Resident &args;
    Patch &patch;
    const Place &place;
    Neighbours &neighbours;
    Tally &tally;

    template <bool checked>
    METHOD void iterate(int) const {
        const float change = patch.step_flow<checked>(place, neighbours);
        if (checked) tally.add(args.tallies, warp_ticks(args.level, change));
        meet();
        patch.step_duals(args.level, place, neighbours);
        neighbours.tag ^= TAG;
        meet();
    }
};

// The same iteration for the courier.
struct Courier {
    const Tvl1Resident &args;
    Neighbours &neighbours;
    Tally &tally;

    template <bool checked>
    METHOD void iterate(int n) const {
        if (neighbours.above.threads > 0) {
            fetch_edges(neighbours.mailbox + COMING_DOWN * args.across, args.across, neighbours.tag ^ TAG,
                        [](int column) -> Edge & { return records[column].upper_link; });
        }
        meet();
        meet();
        if (neighbours.below.threads > 0) {
            fetch_edges(neighbours.mailbox + (MAILBOX_LINES + GOING_UP) * args.across, args.across, neighbours.tag,
                        [](int column) -> Edge & { return lowest_links()[column]; });
        }
        meet();
        neighbours.tag ^= TAG;
        if (checked && threadIdx.x % 32 == 0) {
            const int warps = args.team_size * (blockDim.x / 32 - 1);
            tally.next_check = next_check_after(args.level, n, tally.collect(args.tallies, warps));
        }
        __syncwarp();
        meet();
    }
};

// Runs the iterations of one warp of the image, and returns their number.
template <typename Role>
DEVICE int converge(const Level &level, const Role &role) {
    int n = 0;
    for (int next_check = level.first_check; next_check != CONVERGED; next_check = role.tally.next_check) {
#pragma unroll 1
        for (const int unchecked = min(next_check, level.iterations); n < unchecked; n++) role.template iterate<false>(n);
        if (n == level.iterations) break;
        role.template iterate<true>(n++);
    }
    return n;
}

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_resident(const Tvl1Resident args) {
    __shared__ int ticket;
    __shared__ Tally tally;
    if (threadIdx.x == 0) {
        ticket = atomicAdd(args.tickets, 1);
        tally = {{0, 0}, 2 * (ticket / args.team_size), 0};
    }
    __syncthreads();

    const Level &level = args.level;
    const int pair = ticket / args.team_size, band = ticket % args.team_size, top = band * 4 * args.down;
    const int patches = args.across * args.down, last_row = patches - args.across;
    const bool is_courier = threadIdx.x >= blockDim.x - 32, has_above = band > 0, has_below = band + 1 < args.team_size;
    Place place(level, 0, top, args.across, args.down);
    Neighbours neighbours = {args.mailboxes + ticket * MAILBOX_LINES * args.across + (is_courier ? 0 : place.x / 4),
                             args.across,
                             has_above && !place.has_upper,
                             has_below && threadIdx.x >= last_row && threadIdx.x < patches,
                             {has_above, 0, args.across - 1, is_courier},
                             {has_below, last_row, patches - 1, is_courier},
                             TAG};
    if (neighbours.is_bottom) {
        place.rows = 5;
        place.lower_link = lowest_links() + place.x / 4;
    }
    Patch patch;
    patch.start(level, pair, place);
    patch.open_links(place);

    for (int warp = 0; warp < level.warps; warp++) {
        linearise(level, pair, patch, place, 0, top, args.across, args.down);
        if (is_courier) {
            const int iterations = converge(level, Courier{args, neighbours, tally});
            if (threadIdx.x % 32 == 0 && !has_above) count_work(level, iterations);
        } else {
            converge(level, Worker{args, patch, place, neighbours, tally});
        }
    }
    patch.store_flow(level, pair, place);
}
