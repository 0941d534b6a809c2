// How the blocks of a team talk to each other, through the L2 cache.
//
// Threads with a patch only send. A block's last warp, its courier, has no patches: it waits for
// what other blocks send and puts that into shared memory, while the other warps compute.
#pragma once
#include "patch.cuh"

// Ends the launch with an error instead of hanging, should a team's member never answer. The
// limit takes tens of seconds to reach.
DEVICE void count_attempt(unsigned &attempts) {
    if (++attempts == 1u << 27) asm volatile("trap;");
}

// Each word of a message carries the iteration's parity in bit 30, so no flag and no fence is
// needed. One bit is enough, as a sender has the answer to a message before it sends the next.
const unsigned TAG = 1u << 30;

// A band's mailbox, which lies above it, has four lines of one vector per column of patches: a
// dual edge coming down, and then a flow edge going up.
enum { COMING_DOWN = 0, GOING_UP = 2, MAILBOX_LINES = 4 };

DEVICE void store_tagged(uint4 *to, const float4 &values, unsigned tag) {
    const auto tagged = [=](float value) { return (__float_as_uint(value) & ~TAG) | tag; };
    asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(tagged(values.x)),
                 "r"(tagged(values.y)), "r"(tagged(values.z)), "r"(tagged(values.w)));
}

// Sets TAG in `stale` unless all four words have the `expected` tag.
DEVICE float4 load_tagged(const uint4 *from, unsigned expected, unsigned &stale) {
    unsigned words[4];
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(from));
    FOR_4(i) stale |= words[i] ^= expected;
    return make_float4(__uint_as_float(words[0]), __uint_as_float(words[1]), __uint_as_float(words[2]),
                       __uint_as_float(words[3]));
}

// For the courier: copies the `across` edges at `from`, once they have `tag`, to `place(column)`.
template <typename Placer>
DEVICE void fetch_edges(const uint4 *from, int across, unsigned tag, Placer place) {
    const int AT_ONCE = 3;
    for (int first = threadIdx.x % 32; first < across; first += 32 * AT_ONCE) {
        Edge edges[AT_ONCE];
        for (unsigned attempts = 0;; count_attempt(attempts)) {
            unsigned stale = 0;
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const uint4 *column = from + min(first + 32 * i, across - 1);
                edges[i] = {load_tagged(column, tag, stale), load_tagged(column + across, tag, stale)};
            }
            if ((stale & TAG) == 0) break;
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + 32 * i < across) place(first + 32 * i) = edges[i];
        }
    }
    __syncwarp();
}

// The courier and the other warps meet here from different code.
DEVICE void meet() { asm volatile("bar.sync 0;" ::: "memory"); }

// The courier's passing of one row of edges to the warps that need it. The whole block meets for
// it. A barrier of only its `threads` makes TV-L1 a fifth faster, but racecheck then reports
// hazards, even between accesses that a barrier of the whole block separates.
struct Handover {
    int threads;  // those warps and the courier, or 0 if the calling warp takes no part

    // For the edges of threads `first` to `last`.
    METHOD Handover(bool exists, int first, int last, bool is_courier) {
        const int warp = threadIdx.x / 32;
        const bool takes_part = exists && (is_courier || (warp >= first / 32 && warp <= last / 32));
        threads = takes_part ? 32 * (last / 32 - first / 32 + 2) : 0;
    }
};

// A thread's dealings with the bands above and below.
struct Neighbours {
    uint4 *mailbox;  // the band's, at this thread's column
    int across;
    bool is_top, is_bottom;
    Handover above, below;
    unsigned tag;

    METHOD void await_above() const { meet(); }
    METHOD void await_below() const { meet(); }

    METHOD void send_up(const Edge &edge) const {
        if (is_top) send(GOING_UP, edge);
    }

    METHOD void send_down(const Edge &edge) const {
        if (is_bottom) send(MAILBOX_LINES + COMING_DOWN, edge);
    }

    METHOD void send(int line, const Edge &edge) const {
        store_tagged(mailbox + line * across, edge.u, tag);
        store_tagged(mailbox + (line + 1) * across, edge.v, tag);
    }
};

// A team's sum of changes. Each warp adds its ticks and, in the low bits, a count of one. The
// two totals of a pair only grow and take turns, so neither needs a reset.
struct Tally {
    static const int COUNT_BITS = 12;

    unsigned long long seen[2];
    int turn;  // the index of the current total
    int next_check;

    METHOD void add(unsigned long long *totals, unsigned long long ticks) const {
        if (threadIdx.x % 32 == 0) atomicAdd(totals + turn, ticks << COUNT_BITS | 1);
    }

    // For one thread of the block: waits for all `warps` of the team and returns their sum.
    METHOD unsigned long long collect(const volatile unsigned long long *totals, int warps) {
        for (unsigned attempts = 0;; count_attempt(attempts)) {
            const unsigned long long added = totals[turn] - seen[turn % 2];
            if ((added & ((1 << COUNT_BITS) - 1)) == warps) {
                seen[turn % 2] += added;
                turn ^= 1;
                return added >> COUNT_BITS;
            }
        }
    }
};
