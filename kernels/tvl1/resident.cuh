// Solves a whole level, all warps included, without its state ever leaving the chip.
//
// A team of blocks shares one pair. Each block holds a band of the full width, and trades one
// row with the bands above and below in each half of an iteration, through the L2 cache.
//
// Blocks join teams in the order in which they start, so a launch has at most one team that waits
// for members. The host sees to it that such teams never fill the GPU.
#pragma once
#include "warp.cuh"

struct Tvl1Resident {
    Level level;
    // These three start as zeros.
    unsigned *tickets;
    unsigned long long *tallies;  // two per pair
    uint4 *mailboxes;             // four vectors per column of patches, above each band
    int team_size;
    int across, down;  // the patches of a band
};

// Ends the launch with an error instead of hanging, should a team's member never answer. The
// limit takes tens of seconds to reach.
DEVICE void count_attempt(unsigned &attempts) {
    if (++attempts == 1u << 27) asm volatile("trap;");
}

// The mailboxes through which a patch talks to the bands above and below.
//
// Each word of a message carries the iteration's parity in bit 30, so no flag and no fence is
// needed. One bit is enough, as a sender has the answer to a message before it sends the next.
struct Neighbours {
    static const unsigned TAG = 1u << 30;

    uint4 *mailbox;  // the one above: a dual edge coming down, then a flow edge going up
    int across;
    bool is_top, is_bottom;
    unsigned tag;

    METHOD bool above() const { return is_top; }
    METHOD bool below() const { return is_bottom; }
    METHOD void next_iteration() { tag ^= TAG; }

    METHOD Edge receive_from_above() const { return receive(mailbox, tag ^ TAG); }
    METHOD void send_up(const Edge &edge) const { send(mailbox + 2 * across, edge); }
    METHOD Edge receive_from_below() const { return receive(mailbox + 6 * across, tag); }
    METHOD void send_down(const Edge &edge) const { send(mailbox + 4 * across, edge); }

private:
    METHOD unsigned tagged(float value) const { return (__float_as_uint(value) & ~TAG) | tag; }

    METHOD void store(uint4 *to, const float4 &values) const {
        asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(tagged(values.x)),
                     "r"(tagged(values.y)), "r"(tagged(values.z)), "r"(tagged(values.w)));
    }

    METHOD void send(uint4 *to, const Edge &edge) const {
        store(to, edge.u);
        store(to + across, edge.v);
    }

    // Bit 30 is clear in each word of the result that had the `expected` tag.
    DEVICE uint4 load(const uint4 *from, unsigned expected) {
        uint4 words;
        asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                     : "l"(from));
        return make_uint4(words.x ^ expected, words.y ^ expected, words.z ^ expected, words.w ^ expected);
    }

    DEVICE float4 as_floats(const uint4 &words) {
        return make_float4(__uint_as_float(words.x), __uint_as_float(words.y), __uint_as_float(words.z),
                           __uint_as_float(words.w));
    }

    METHOD Edge receive(const uint4 *from, unsigned expected) const {
        for (unsigned attempts = 0;; count_attempt(attempts)) {
            const uint4 u = load(from, expected), v = load(from + across, expected);
            if (((u.x | u.y | u.z | u.w | v.x | v.y | v.z | v.w) & TAG) == 0) return {as_floats(u), as_floats(v)};
        }
    }
};

// A team's sum of changes. Each warp adds its ticks and, in the low bits, a count of one. The
// two tallies of a pair only grow and take turns, so neither needs a reset.
struct Tally {
    static const int COUNT_BITS = 12;

    unsigned long long *totals;
    unsigned long long seen[2];
    int turn;
    int next_check;

    METHOD void add(unsigned long long ticks) const {
        if (threadIdx.x % 32 == 0) atomicAdd(totals + turn, ticks << COUNT_BITS | 1);
    }

    // For one thread of the block: waits for all `warps` of the team and returns their sum.
    METHOD unsigned long long collect(int warps) {
        for (unsigned attempts = 0;; count_attempt(attempts)) {
            const unsigned long long added = ((volatile unsigned long long *)totals)[turn] - seen[turn];
            if ((added & ((1 << COUNT_BITS) - 1)) == warps) {
                seen[turn] += added;
                return added >> COUNT_BITS;
            }
        }
    }
};

KERNEL __launch_bounds__(MOST_THREADS, 1) tvl1_resident(const Tvl1Resident args) {
    __shared__ int ticket;
    __shared__ Tally tally;
    if (threadIdx.x == 0) {
        ticket = atomicAdd(args.tickets, 1);
        tally = {args.tallies + 2 * (ticket / args.team_size), {0, 0}, 0, 0};
    }
    __syncthreads();

    const Level &level = args.level;
    const int pair = ticket / args.team_size, band = ticket % args.team_size, top = band * 4 * args.down;
    const Place place(level, 0, top, args.across, args.down);
    Neighbours neighbours = {args.mailboxes + ticket * 4 * args.across + place.x / 4, args.across,
                             band > 0 && !place.has_upper,
                             place.rows == 4 && place.y + 4 < level.flow.height, Neighbours::TAG};
    Patch patch;
    patch.start(level, pair, place);
    patch.open_links(place);

    for (int warp = 0; warp < level.warps; warp++) {
        linearise(level, pair, patch, place, 0, top, args.across, args.down);
        int next_check = level.first_check, n = 0;
        for (; n < level.iterations && next_check != CONVERGED; n++) {
            const bool checked = n == next_check;
            if (checked) tally.add(warp_ticks(level, place.exists() ? patch.step_flow<true>(place, neighbours) : 0.0f));
            else if (place.exists()) patch.step_flow<false>(place, neighbours);
            __syncthreads();
            if (place.exists()) patch.step_duals(level, place, neighbours);
            neighbours.next_iteration();
            if (checked && threadIdx.x == 0) {
                tally.next_check = next_check_after(level, n, tally.collect(args.team_size * (blockDim.x / 32)));
                tally.turn ^= 1;
            }
            __syncthreads();
            if (checked) next_check = tally.next_check;
        }
        if (threadIdx.x == 0 && ticket % args.team_size == 0) count_work(level, n);
    }
    patch.store_flow(level, pair, place);
}
