// The two roles in a block of a team. Workers compute and send. The courier waits for what other
// blocks send, and puts it into the band's links meanwhile. Both meet once in every iteration.
#pragma once
#include "patch.cuh"

// Ends the launch with an error instead of hanging, should a team's member never answer. The
// limit takes tens of seconds to reach.
DEVICE void count_attempt(unsigned &attempts) {
    if (++attempts == 1u << 27) asm volatile("trap;");
}

// A run of iterations is `begin`, `next` for each further one, and `end`.
struct Worker {
    const Level &level;
    Patch &patch;
    Neighbours around;
    Post post;

    METHOD Worker(const Level &level, Patch &patch, const Band &band, const Place &place, const Member &member,
                  unsigned turn)
        : level(level), patch(patch), around(level, band, place),
          post{(uint4 *)kept((unsigned long long)member.address(place.column)), member.has_above && place.row == 0,
               member.has_below && place.row == band.down - 1, turn} {}

    METHOD void begin() {
        patch.advance<false, true, false>(level, around, post);
        next_turn();
    }

    METHOD void next() {
        patch.advance<true, true, false>(level, around, post);
        next_turn();
    }

    // Like `next`, and returns the ticks of the iteration that it begins, over the patches of this
    // thread's warp that `count`.
    METHOD unsigned long long next_measured(bool counts) {
        const Change change = patch.advance<true, true, true>(level, around, post);
        next_turn();
        float sum = 0.0f;
        if (counts) sum = squared_change(change, around, post.turn);
        return warp_ticks(level, sum);
    }

    METHOD void end() { patch.advance<true, false, false>(level, around, post); }

private:
    METHOD void next_turn() {
        post.turn++;
        meet();
    }
};

struct Courier {
    Member member;
    int across;
    unsigned turn;

    // A lone block has no mailboxes.
    METHOD Courier(const Member &member, const Band &band)
        : member(member), across(member.has_above || member.has_below ? band.across : 0), turn(0) {}

    // Accompanies a run of `count` iterations, in a band of up to `widest` columns. A trip to the
    // cache is slow, so each fetches all columns that fit in registers.
    template <int widest>
    METHOD void deliver(int count) {
        const int lane = threadIdx.x % 32;
#pragma unroll 1
        for (int i = 0; i < count; i++, turn++) {
            if (across <= 2 * 32) {
                fetch<2>(lane);
            } else if (across <= 3 * 32 || widest <= 3 * 32) {
                fetch<3>(lane);
            } else {
                for (int first = 0; first < across; first += 5 * 32) fetch<5>(first + lane);
            }
            __syncwarp();
            meet();
        }
    }

    // After the last delivery: leaves the mailboxes as zeros, for another launch.
    METHOD void tidy() const {
        for (int column = threadIdx.x % 32; column < across; column += 32) {
            for (int line = 0; line < 2 * LINES; line++) member.address(column)[32 * line] = uint4();
        }
    }

private:
    // Waits for this turn's messages at `groups` times 32 columns from `first` on, and passes them on.
    template <int groups>
    METHOD void fetch(int first) const {
        const uint4 *from[groups];
#pragma unroll
        for (int i = 0; i < groups; i++) {
            from[i] = member.address(min(first + 32 * i, across - 1)) + (turn & 1) * MAILBOX;
        }
        bool lacks_above = member.has_above, lacks_below = member.has_below;
        for (unsigned attempts = 0; lacks_above || lacks_below; count_attempt(attempts)) {
            Message<false> above[groups];
            Message<true> below[groups];
            if (lacks_above) {
                load(above, from);
                load(below, from);
                lacks_above = !pass_on(above, first);
            } else {
                load(below, from);
            }
            if (lacks_below) lacks_below = !pass_on(below, first);
        }
    }

    template <typename Mail, int groups>
    DEVICE void load(Mail (&mail)[groups], const uint4 *const (&from)[groups]) {
#pragma unroll
        for (int i = 0; i < groups; i++) mail[i].load(from[i]);
    }

    // Returns whether all had arrived.
    template <typename Mail, int groups>
    METHOD bool pass_on(Mail (&mail)[groups], int first) const {
        unsigned stale = 0;
#pragma unroll
        for (int i = 0; i < groups; i++) stale |= mail[i].untag(tag_of(turn));
        if (__any_sync(~0u, stale & TAG)) return false;
#pragma unroll
        for (int i = 0; i < groups; i++) mail[i].deliver(first + 32 * i, across, turn);
        return true;
    }
};
