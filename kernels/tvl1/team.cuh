// The two roles in a block of a team. Compute threads iterate on their patches and send halo
// messages. Meanwhile the exchange warp waits for the messages of other blocks, and copies them
// into the band's links in shared memory. Both roles reach one barrier in every iteration.
#pragma once
#include "patch.cuh"

// Ends the launch with an error instead of hanging, if another block of the team never answers. The
// limit takes tens of seconds to reach.
DEVICE void count_attempt(unsigned &attempts) {
    if (++attempts == 1u << 27) asm volatile("trap;");
}

// A run of iterations is `begin`, `next` for each further one, and `end`.
struct ComputeThread {
    const Tvl1Level &level;
    Patch &patch;
    Neighbours around;
    HaloSender sender;

    METHOD ComputeThread(const Tvl1Level &level, Patch &patch, const Band &band, const PatchPosition &place,
                         const TeamMember &member, unsigned phase)
        : level(level), patch(patch), around(level, band, place),
          sender{(uint4 *)in_register((unsigned long long)member.address(place.column)),
                 member.has_above && place.row == 0, member.has_below && place.row == band.down - 1, phase} {}

    METHOD void begin() {
        patch.advance<false, true, false>(level, around, sender);
        next_phase();
    }

    METHOD void next() {
        patch.advance<true, true, false>(level, around, sender);
        next_phase();
    }

    // Like `next`, and returns the change in ticks (level.cuh) of the iteration that it begins. The
    // change is summed over those threads of this warp for which `counts` is true.
    METHOD unsigned long long next_measured(bool counts) {
        const Change change = patch.advance<true, true, true>(level, around, sender);
        next_phase();
        float sum = 0.0f;
        if (counts) sum = squared_change(change, around, sender.phase);
        return warp_ticks(level, sum);
    }

    METHOD void end() { patch.advance<true, false, false>(level, around, sender); }

private:
    METHOD void next_phase() {
        sender.phase++;
        barrier();
    }
};

struct ExchangeWarp {
    TeamMember member;
    int across;
    unsigned phase;

    // A team of one block has no halo buffers, so `across` is then 0.
    METHOD ExchangeWarp(const TeamMember &member, const Band &band)
        : member(member), across(member.has_above || member.has_below ? band.across : 0), phase(0) {}

    // Delivers the halo messages of `count` iterations, in a band of up to `widest` columns. A read
    // from the L2 cache is slow, so each fetch takes as many columns as fit in registers.
    template <int widest>
    METHOD void deliver(int count) {
        const int lane = threadIdx.x % 32;
#pragma unroll 1
        for (int i = 0; i < count; i++, phase++) {
            if (across <= 2 * 32) {
                fetch<2>(lane);
            } else if (across <= 3 * 32 || widest <= 3 * 32) {
                fetch<3>(lane);
            } else {
                for (int first = 0; first < across; first += 5 * 32) fetch<5>(first + lane);
            }
            __syncwarp();
            barrier();
        }
    }

    // Zeroes the halo buffers after the last delivery, so that the next launch can use them.
    METHOD void clear_buffers() const {
        for (int column = threadIdx.x % 32; column < across; column += 32) {
            for (int line = 0; line < 2 * LINES; line++) member.address(column)[32 * line] = uint4();
        }
    }

private:
    // Waits for this phase's messages for `groups` times 32 columns from column `first` on, and
    // copies them to shared memory.
    template <int groups>
    METHOD void fetch(int first) const {
        const uint4 *from[groups];
#pragma unroll
        for (int i = 0; i < groups; i++) {
            from[i] = member.address(min(first + 32 * i, across - 1)) + (phase & 1) * HALO_BUFFER;
        }
        bool lacks_above = member.has_above, lacks_below = member.has_below;
        for (unsigned attempts = 0; lacks_above || lacks_below; count_attempt(attempts)) {
            HaloMessage<false> above[groups];
            HaloMessage<true> below[groups];
            if (lacks_above) {
                load(above, from);
                load(below, from);
                lacks_above = !try_deliver(above, first);
            } else {
                load(below, from);
            }
            if (lacks_below) lacks_below = !try_deliver(below, first);
        }
    }

    template <typename Message, int groups>
    DEVICE void load(Message (&messages)[groups], const uint4 *const (&from)[groups]) {
#pragma unroll
        for (int i = 0; i < groups; i++) messages[i].load(from[i]);
    }

    // Delivers the messages if all of them have arrived, and returns whether it did.
    template <typename Message, int groups>
    METHOD bool try_deliver(Message (&messages)[groups], int first) const {
        unsigned stale = 0;
#pragma unroll
        for (int i = 0; i < groups; i++) stale |= messages[i].untag(tag_of(phase));
        if (__any_sync(~0u, stale & TAG)) return false;
#pragma unroll
        for (int i = 0; i < groups; i++) messages[i].deliver(first + 32 * i, across, phase);
        return true;
    }
};
