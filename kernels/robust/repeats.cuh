// Chooses between the repeats of a pattern, with one thread for each seed.
#pragma once
#include "search.cuh"

const int SAME_REPEAT = 2, LEAST_SHARPNESS = 8;

// The best match within a pixel of `other`, if that is another, slower repeat that is sharp and fits
// as well as `best`. Otherwise it is `best`.
DEVICE Match slower(const Patch &patch, Match best, Match other) {
    const bool is_same = max(abs(best.u - other.u), abs(best.v - other.v)) <= SAME_REPEAT;
    if (is_same || other.u * other.u + other.v * other.v >= best.u * best.u + best.v * best.v) return best;
    const int x = patch.origin.x, y = patch.origin.y, no_cost_yet = 1 << 30;
    // The pixels next to a candidate must be inside the frame too.
    const int last_u = min(other.u + 1, patch.search.descriptors.width - 2 - x);
    const int last_v = min(other.v + 1, patch.search.descriptors.height - 2 - y);
    int least = no_cost_yet, u = 0, v = 0;
#pragma unroll 1
    for (int down = max(other.v - 1, 1 - y); down <= last_v; down++) {
#pragma unroll 1
        for (int across = max(other.u - 1, 1 - x); across <= last_u; across++) {
            const int cost = patch.cost(across, down, 0);
            if (cost < least) least = cost, u = across, v = down;
        }
    }
    if (least == no_cost_yet) return best;

    const int left = patch.cost(u - 1, v, 0), right = patch.cost(u + 1, v, 0);
    const int above = patch.cost(u, v - 1, 0), below = patch.cost(u, v + 1, 0);
    const int unrounded = least - (abs(left - right) + abs(above - below)) / 2;
    if (least > min(min(left, right), min(above, below)) || unrounded > best.cost) return best;
    const auto diagonal = [&](int down) { return patch.cost(u - 1, v - down, 0) + patch.cost(u + 1, v + down, 0); };
    const int rise = min(min(left + right, above + below), min(diagonal(-1), diagonal(1))) - 2 * least;
    return LEAST_SHARPNESS * unrounded <= rise ? Match{(short)u, (short)v, 0, (short)least} : best;
}

// Tries the match that a seed inherited from the coarser level, and then no motion.
KERNEL robust_try_inherited(const Search args) {
    const int i = pixel_x(), j = pixel_y(), direction = image_index();
    if (!args.to.contains(i, j)) return;
    const Patch patch(args, direction, i, j);
    const Match best = slower(patch, args.from.at(direction, i, j), args.inherited.at(direction, i, j));
    args.to.at(direction, i, j) = slower(patch, best, Match{});
}

KERNEL robust_try_neighbours(const Search args) {
    const int i = pixel_x(), j = pixel_y(), direction = image_index();
    if (!args.to.contains(i, j)) return;
    const Patch patch(args, direction, i, j);
    Match best = args.from.at(direction, i, j);
#pragma unroll 1
    for (int side = 0; side < 4; side++) best = slower(patch, best, args.beside(direction, i, j, side, args.jump));
    args.to.at(direction, i, j) = best;
}
