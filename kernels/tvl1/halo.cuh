// Halo messages: the edges that blocks exchange when their bands lie one below the other. The
// messages travel through the L2 cache.
#pragma once
#include "links.cuh"

// Each word of a message carries a tag in bit 30, which shows that the word is new, so no flag and
// no fence is needed. A phase is the time between two barriers, and a block can be one phase ahead
// of its neighbour. So even and odd phases have a halo buffer each, and the tag flips every second
// phase. The buffers start as zeros, which differs from the first tag.
const unsigned TAG = 1u << 30;

DEVICE unsigned tag_of(unsigned phase) { return phase & 2 ? 0 : TAG; }

// A halo buffer holds one phase's messages for 32 columns of a band, in lines of one vector per
// column. The first three names are indices of lines.
enum { FROM_ABOVE = 0, FROM_BELOW = 2, CORNERS = 4, LINES = 5, HALO_BUFFER = LINES * 32 };

DEVICE unsigned tagged(float value, unsigned tag) { return (__float_as_uint(value) & ~TAG) | tag; }

DEVICE void store_tagged(uint4 &to, const float4 &values, unsigned tag) {
    asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(&to), "r"(tagged(values.x, tag)),
                 "r"(tagged(values.y, tag)), "r"(tagged(values.z, tag)), "r"(tagged(values.w, tag)));
}

DEVICE void store_tagged(uint4 &to, const float2 &values, unsigned tag) {
    asm volatile("st.volatile.global.v2.u32 [%0], {%1, %2};" ::"l"(&to), "r"(tagged(values.x, tag)),
                 "r"(tagged(values.y, tag)));
}

// What one column of patches has sent in one direction.
template <bool from_below>
struct HaloMessage {
    static const int WORDS = from_below ? 10 : 8;
    unsigned words[WORDS];

    METHOD void load(const uint4 *column) {
#pragma unroll
        for (int i = 0; i < 8; i += 4) {
            asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(words[i]), "=r"(words[i + 1]), "=r"(words[i + 2]), "=r"(words[i + 3])
                         : "l"(column + 32 * ((from_below ? FROM_BELOW : FROM_ABOVE) + i / 4)));
        }
        if (from_below) {
            asm volatile("ld.volatile.global.v2.u32 {%0, %1}, [%2];"
                         : "=r"(words[WORDS - 2]), "=r"(words[WORDS - 1])
                         : "l"(column + 32 * CORNERS));
        }
    }

    // Removes the `expected` tag. The result has TAG set if any word had not arrived yet.
    METHOD unsigned untag(unsigned expected) {
        unsigned stale = 0;
#pragma unroll
        for (int i = 0; i < WORDS; i++) stale |= words[i] ^= expected;
        return stale;
    }

    METHOD float value(int i) const { return __uint_as_float(words[i]); }

    // Writes the message into the link slots that the compute threads read after `phase`.
    METHOD void deliver(int column, int across, unsigned phase) const {
        const int near = (phase + 1) & 1, far = near ^ 1;
        const Edge edge = {{value(0), value(1), value(2), value(3)}, {value(4), value(5), value(6), value(7)}};
        if (from_below) {
            TopLinks *links = links_below_band() + column;
            if (column < across) links->edge[far] = edge;
            if (column + 1 < across) links[1].corner[far] = make_float2(value(WORDS - 2), value(WORDS - 1));
        } else if (column < across) {
            records[column].top.edge[near] = edge;
            records[column].top.corner[near] = make_float2(edge.u.x, edge.v.x);
        }
    }
};

// A block's place in its team.
struct TeamMember {
    // The band's two halo buffers for its first 32 columns. The buffers of the bands above and
    // below lie directly before and after them, and the next 32 columns lie `stride` vectors on.
    uint4 *halo_buffers;
    long long stride;
    bool has_above, has_below;

    // The member that holds band `index` of the launch's `bands`.
    DEVICE TeamMember of(uint4 *all, int index, int bands, int team_size) {
        const int rank = index % team_size;
        return {all + 2ll * HALO_BUFFER * index, 2ll * HALO_BUFFER * bands, rank > 0, rank + 1 < team_size};
    }

    // Where the messages for `column` start.
    METHOD uint4 *address(int column) const { return halo_buffers + column / 32 * stride + column % 32; }
};

// Sends a compute thread's edges to the bands above and below, if its patch borders on them.
struct HaloSender {
    uint4 *address;
    bool is_top, is_bottom;
    unsigned phase;  // counts the barriers of the iterations

    METHOD void send_up(const Edge &edge, const float2 &corner) const {
        if (!is_top) return;
        uint4 *to = address + (phase & 1) * HALO_BUFFER - 2 * HALO_BUFFER;
        store_tagged(to[32 * FROM_BELOW], edge.u, tag_of(phase));
        store_tagged(to[32 * FROM_BELOW + 32], edge.v, tag_of(phase));
        store_tagged(to[32 * CORNERS], corner, tag_of(phase));
    }

    METHOD void send_down(const Edge &edge) const {
        if (!is_bottom) return;
        uint4 *to = address + (phase & 1) * HALO_BUFFER + 2 * HALO_BUFFER;
        store_tagged(to[32 * FROM_ABOVE], edge.u, tag_of(phase));
        store_tagged(to[32 * FROM_ABOVE + 32], edge.v, tag_of(phase));
    }
};
