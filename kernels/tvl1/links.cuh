// Where a thread's patch of 4 x 4 pixels lies, and how it exchanges edges with its neighbours.
//
// The patches of a block form a rectangle, the band. Each patch has a record in shared memory.
#pragma once
#include "level.cuh"

// With more threads on a multiprocessor, a patch would not fit in a thread's registers.
const int MOST_THREADS = 384;

// One value for each component of the flow, along one edge of a patch.
struct Edge {
    float4 u, v;
};

// A link is the shared memory through which two neighbouring threads exchange values. It has two
// slots, which the threads swap at every barrier. Each thread reads the slot that it holds and then
// overwrites it, so one barrier an iteration is enough. In an even phase (halo.cuh), the right or
// lower thread of an edge, and the left one of a corner, holds slot 0. Their slot is called `near`,
// and the other one `far`. A link that lacks one of its threads reads as zero.
//
// These are the links along the top of a patch.
struct TopLinks {
    Edge edge[2];      // between the patch and the one above
    float2 corner[2];  // between the left and upper neighbours, which need its first pixel
};

// A patch's shared memory. Its size is an odd number of 16-byte vectors, which spreads the records
// of a warp over all banks.
struct Record {
    float4 data[16];  // see `data_term`
    Edge left[2];
    TopLinks top;
};

// One record for each compute thread, then a spare one, and then the links below the band.
extern __shared__ __align__(16) Record records[];

// A block's last warp is its exchange warp (team.cuh). The others hold its compute threads.
DEVICE int compute_threads() { return blockDim.x - 32; }

// The shuffle tells the assembler that a warp's threads agree.
DEVICE bool is_compute_thread() { return __shfl_sync(~0u, threadIdx.x, 0) < compute_threads(); }

// The spare record is skipped, because the last compute thread reads the record after its own.
DEVICE TopLinks *links_below_band() { return (TopLinks *)(records + compute_threads() + 1); }

// The block's barrier, which the exchange warp and the compute threads reach from different code.
DEVICE void barrier() { asm volatile("bar.sync 0;" ::: "memory"); }

// A block's part of a level: `across` x `down` patches from pixel (left, top) on.
struct Band {
    int left, top, across, down;

    // All threads call this before the first iteration. A barrier must follow.
    METHOD void clear_links() const {
        if (threadIdx.x <= compute_threads()) {
            Record &record = records[threadIdx.x];
            record.left[0] = record.left[1] = Edge();
            record.top = TopLinks();
        }
        if (threadIdx.x < across) links_below_band()[threadIdx.x] = TopLinks();
    }

    // All threads together call `visit` with each of the band's pixels in the image, and its place
    // in a record. They walk along rows, so that a warp reaches neighbouring pixels of an image.
    template <typename Visitor>
    METHOD void for_each_pixel(const Tvl1Level &level, Visitor visit) const {
        const Band band = *this;
        const int width = min(4 * across, level.flow.width - left), height = min(4 * down, level.flow.height - top);
        const int step_x = blockDim.x % width, step_y = blockDim.x / width;
#pragma unroll 1
        for (int x = threadIdx.x % width, y = threadIdx.x / width; y < height;) {
            visit(band.left + x, band.top + y, records[(y >> 2) * band.across + (x >> 2)].data[(y & 3) * 4 + (x & 3)]);
            x += step_x;
            y += step_y + (x >= width);
            if (x >= width) x -= width;
        }
    }
};

// Where the calling compute thread's patch lies. A spare thread only fills up a warp.
struct PatchPosition {
    int column, row;  // in the band. A spare thread's row is past the last.
    int x, y;         // the first pixel. A spare thread's is outside the image.

    METHOD PatchPosition(const Tvl1Level &level, const Band &band)
        : column(threadIdx.x % band.across), row(threadIdx.x / band.across), x(band.left + 4 * column),
          y(row < band.down ? band.top + 4 * row : level.flow.height) {}

    METHOD bool is_inside(const Tvl1Level &level, int r = 0, int c = 0) const {
        return x + c < level.flow.width && y + r < level.flow.height;
    }
};

// Hides where a value comes from, so that the assembler keeps it in a register instead of
// computing it anew in every iteration. The whole warp must call this.
template <typename T>
DEVICE T in_register(T value) {
    return __shfl_sync(~0u, value, threadIdx.x % 32);
}

// Like `in_register`, for an address. The compiler still knows that it points into shared memory.
template <typename T>
DEVICE T *address_in_register(T *address) {
    return (T *)((char *)records + in_register(int((char *)address - (char *)records)));
}

// What the iterations need to know of a patch's surroundings.
struct Neighbours {
    bool has_left, has_right, has_upper, has_lower;  // in this block
    Record *own;
    TopLinks *bottom;
    // -1 for a column or row whose successor is in the image, and otherwise 0. As factors they
    // make the differences across the image's edge zero, at no cost.
    float before_column[4], before_row[4];

    METHOD Neighbours(const Tvl1Level &level, const Band &band, const PatchPosition &place) {
        const bool is_spare = place.row >= band.down;
        has_left = !is_spare && place.column > 0;
        has_right = !is_spare && place.column + 1 < band.across;
        has_upper = !is_spare && place.row > 0;
        has_lower = place.row + 1 < band.down;
        Record *const record = records + threadIdx.x;
        TopLinks *const links = is_spare    ? &record->top
                           : has_lower ? &record[band.across].top
                                       : links_below_band() + place.column;
        own = address_in_register(record);
        bottom = address_in_register(links);
        FOR_4(i) {
            before_column[i] = in_register(place.x + i + 1 < level.flow.width ? -1.0f : 0.0f);
            before_row[i] = in_register(place.y + i + 1 < level.flow.height ? -1.0f : 0.0f);
        }
    }

    // Keeps the assembler from moving the duals of `row` ahead of this point, where they would
    // delay a message.
    METHOD void delay_duals(int row) { before_row[row] = in_register(before_row[row]); }
};
