// PatchMatch, with one thread for each seed. Image 2n of the matches is pair n, and image 2n + 1 is the
// same pair backward.
#pragma once
#include "images.cuh"

const int SMOOTHNESS = 10, TOLERANCE = 2, ZOOM_PRICE = 50;
const float SPEED_PRICE = 9.0f;

struct __align__(8) Match {
    short u, v, zoom, cost;
};

struct Search {
    Stack<const Descriptor> descriptors;
    const int *pairs;  // the two frames of each pair
    Stack<const Match> inherited, from;
    Stack<Match> to;
    int stride, spacing;
    int coarser_stride;  // 0 on the smallest level
    int guesses, radius, jump;
    unsigned salt;
    int zoom_step;

    METHOD int2 position(int i, int j) const {
        return make_int2(min(i * stride + stride / 2, descriptors.width - 1),
                         min(j * stride + stride / 2, descriptors.height - 1));
    }

    // The match in `from` that lies `distance` seeds to the left, to the right, above or below.
    METHOD Match beside(int direction, int i, int j, int side, int distance) const {
        const int step = side % 2 == 0 ? -distance : distance;
        return from.clamped(direction, side < 2 ? i + step : i, side < 2 ? j : j + step);
    }
};

// `sum` plus the absolute differences of the four bytes in `a` and `b`.
DEVICE unsigned add_differences(unsigned sum, unsigned a, unsigned b) {
    asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

// The patch of one seed, and the frame in which it is looked for.
struct Patch {
    const Search &search;
    const Descriptor *target;
    int2 origin;
    Descriptor own[9];

    METHOD Patch(const Search &search, int direction, int i, int j)
        : search(search), target(search.descriptors.image(search.pairs[direction ^ 1])),
          origin(search.position(i, j)) {
        const Descriptor *source = search.descriptors.image(search.pairs[direction]);
        UNROLLED(n, 9) own[n] = source[offset(n, origin.x, origin.y, search.spacing)];
    }

    // Where descriptor `n` of the patch around (x, y) is. That pixel must be inside the frame.
    METHOD int offset(int n, int x, int y, int spacing) const {
        const auto &frames = search.descriptors;
        const auto along = [&](int k, int centre, int length) {
            return k == 0 ? max(centre - spacing, 0) : k == 1 ? centre : min(centre + spacing, length - 1);
        };
        return along(n / 3, y, frames.height) * frames.pitch + along(n % 3, x, frames.width);
    }

    METHOD int cost(int u, int v, int zoom) const {
        unsigned sum = 0;
        UNROLLED(n, 9) {
            const Descriptor other = target[offset(n, origin.x + u, origin.y + v, search.spacing + zoom)];
            sum = add_differences(add_differences(sum, own[n].x, other.x), own[n].y, other.y);
        }
        return sum;
    }
};

KERNEL robust_inherit(const Search args) {
    const int i = pixel_x(), j = pixel_y(), direction = image_index();
    if (!args.to.contains(i, j)) return;
    const Patch patch(args, direction, i, j);
    const int x = patch.origin.x, y = patch.origin.y, stride = args.coarser_stride;
    Match found = {};
    if (stride > 0) found = args.from.clamped(direction, x / 2 / stride, y / 2 / stride);
    const int u = clamp(x + 2 * found.u, 0, args.descriptors.width - 1) - x;
    const int v = clamp(y + 2 * found.v, 0, args.descriptors.height - 1) - y;
    args.to.at(direction, i, j) = {(short)u, (short)v, found.zoom, (short)patch.cost(u, v, found.zoom)};
}

DEVICE unsigned hash(unsigned bits) {
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    bits = (bits ^ bits >> 15) * 0x846ca68bu;
    return bits ^ bits >> 16;
}

KERNEL robust_improve(const Search args) {
    const int i = pixel_x(), j = pixel_y(), direction = image_index();
    if (!args.to.contains(i, j)) return;
    const Patch patch(args, direction, i, j);
    Match neighbours[4];
    FOR_4(side) neighbours[side] = args.beside(direction, i, j, side, 1);
    const auto price = [&](int u, int v, int zoom) {
        int sum = ZOOM_PRICE * abs(zoom) + (int)(SPEED_PRICE * sqrtf(abs(u) + abs(v)));
        FOR_4(side) sum += SMOOTHNESS * min(abs(u - neighbours[side].u) + abs(v - neighbours[side].v), TOLERANCE);
        return sum;
    };

    const Match start = args.from.at(direction, i, j);
    int best_u = start.u, best_v = start.v, best_zoom = start.zoom, best_cost = start.cost;
    int least = best_cost + price(best_u, best_v, best_zoom);
    const auto enter = [&](int u, int v, int zoom) {
        if (u == best_u && v == best_v && zoom == best_zoom) return;
        if (!args.descriptors.contains(patch.origin.x + u, patch.origin.y + v)) return;
        const int cost = patch.cost(u, v, zoom), energy = cost + price(u, v, zoom);
        if (energy < least) least = energy, best_u = u, best_v = v, best_zoom = zoom, best_cost = cost;
    };

    FOR_4(side) {
        const Match other = args.beside(direction, i, j, side, args.jump);
        enter(other.u, other.v, other.zoom);
    }
    unsigned random = hash(hash(hash(args.salt) + j) + i);
#pragma unroll 1
    for (int guess = 0; guess < args.guesses; guess++) {
        random = hash(random + 1);
        const int radius = max(args.radius >> guess, 1);
        const auto step = [&](unsigned bits) { return (int)(bits * (2 * radius + 1) >> 16) - radius; };
        enter(best_u + step(random & 0xffff), best_v + step(random >> 16), best_zoom);
    }
    UNROLLED(down, 2) {
        const int u = best_u, v = best_v, across = 1 - down;
        enter(u - across, v - down, best_zoom);
        enter(u + across, v + down, best_zoom);
    }
    enter(best_u, best_v, clamp(best_zoom + args.zoom_step, -1, 1));
    args.to.at(direction, i, j) = {(short)best_u, (short)best_v, (short)best_zoom, (short)best_cost};
}
