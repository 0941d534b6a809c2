// Where the tiles of a level lie, and how its state is kept in device memory between passes.
#pragma once
#include "passes.cuh"
#include "patch.cuh"

struct Counts {
    unsigned finished;  // pairs
    unsigned tickets, exits;
};

struct Tvl1Tiled {
    Tvl1Level level;
    // These three start as zeros.
    Counts *counts;
    PairState *pair_states;
    uint4 *halo_buffers;
    // Per pair, 64 planes of one vector per patch: two copies of the state, then the data term.
    Stack<float4> planes;
    int pairs;
    int across, down;  // the patches of a band
    int team_size, margin;
    int tiles_across, tiles_down;
};

const int STATE_PLANES = 24, DATA_PLANES = 16, PAIR_PLANES = 2 * STATE_PLANES + DATA_PLANES;

DEVICE int bands_of_pair(const Tvl1Tiled &args) { return args.tiles_across * args.tiles_down * args.team_size; }

// Tile `index` of the `count` that cover a line, each `length` patches long.
struct Span {
    int index, count, length, margin;

    METHOD int first() const { return index * (length - 2 * margin); }

    // Whether this tile stores the patch at `offset`, which it does outside its margins.
    METHOD bool owns(int offset) const {
        return (index == 0 || offset >= margin) && (index == count - 1 || offset < length - margin);
    }
};

// One band in one pass. It is kept in shared memory, to leave the registers to the iterations.
struct Assignment {
    int pair, rank;
    Progress now;
    Pass pass;
    Span columns, rows;
    Band band;
    TeamMember member;

    DEVICE Assignment of(const Tvl1Tiled &args, int ticket, int pair, const Progress &now) {
        // A team's lowest band starts first, and so runs slightly ahead. That helps because an
        // iteration sends its upward halo message later than its downward one.
        const int rank = args.team_size - 1 - ticket % args.team_size, index = ticket - ticket % args.team_size + rank;
        const int tile = ticket % bands_of_pair(args) / args.team_size;
        const Span columns = {tile % args.tiles_across, args.tiles_across, args.across, args.margin};
        const Span rows = {tile / args.tiles_across, args.tiles_down, args.down * args.team_size, args.margin};
        return {pair,
                rank,
                now,
                Pass::after(args.level, now, 4 * args.margin),
                columns,
                rows,
                {4 * columns.first(), 4 * (rows.first() + rank * args.down), args.across, args.down},
                TeamMember::of(args.halo_buffers, index, args.pairs * bands_of_pair(args), args.team_size)};
    }

    METHOD bool owns(const Tvl1Level &level, const PatchPosition &place) const {
        return place.is_inside(level) && columns.owns(place.column) && rows.owns(rank * band.down + place.row);
    }

    // The patch's vector in plane `index`.
    METHOD float4 *vector(const Tvl1Tiled &args, const PatchPosition &place, int index) const {
        return &args.planes.at(pair * PAIR_PLANES + index, place.x / 4, place.y / 4);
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

// Loads the patch, and also its data term unless the pass starts a new image warp.
DEVICE void load_patch(const Tvl1Tiled &args, const Assignment &job, Patch &patch) {
    const PatchPosition place(args.level, job.band);
    const int stride = args.planes.stride;
    const bool exists = place.is_inside(args.level);
    if (job.now.warp == 0 && job.now.n == 0) return patch.load_flow(args.level, job.pair, place);
    if (job.now.n > 0) {
        const float4 *data = job.vector(args, place, 2 * STATE_PLANES);
#pragma unroll
        for (int i = 0; i < DATA_PLANES; i++, data += stride) {
            records[threadIdx.x].data[i] = exists ? *data : float4();
        }
    }
    if (exists) {
        const float4 *from = job.vector(args, place, job.now.side * STATE_PLANES);
        load_state(patch.u, from, stride);
        load_state(patch.v, from, stride);
    }
}

DEVICE void store_data(const Tvl1Tiled &args, const Assignment &job) {
    const PatchPosition place(args.level, job.band);
    if (!job.owns(args.level, place)) return;
    float4 *data = job.vector(args, place, 2 * STATE_PLANES);
#pragma unroll 4
    for (int i = 0; i < DATA_PLANES; i++, data += args.planes.stride) *data = records[threadIdx.x].data[i];
}

DEVICE void store_patch(const Tvl1Tiled &args, const Assignment &job, const Patch &patch) {
    const PatchPosition place(args.level, job.band);
    if (!job.owns(args.level, place)) return;
    float4 *to = job.vector(args, place, (1 - job.now.side) * STATE_PLANES);
    store_state(patch.u, to, args.planes.stride);
    store_state(patch.v, to, args.planes.stride);
}

// Copies the finished flow out of the state, with one thread per pixel.
KERNEL tvl1_untile(const Tvl1Tiled args) {
    const int x = pixel_x(), y = pixel_y(), pair = image_index();
    if (x >= args.level.flow.width || y >= args.level.flow.height) return;
    const int first = pair * PAIR_PLANES + args.pair_states[pair].progress.side * STATE_PLANES + y % 4;
    const auto motion = [&](int plane) {
        return ((const float *)&args.planes.at(plane, x / 4, y / 4))[x % 4] * (1.0f / UNIT);
    };
    args.level.flow.at(pair, x, y) = make_float2(motion(first), motion(first + STATE_PLANES / 2));
}
