// The median of each component of the flow over a small square, with the edges clamped.
#pragma once
#include "../common.cuh"

struct Median {
    Stack<const float2> from;
    Stack<float2> to;
};

// Finds the median by forgetful selection. Among half of the values and two more, neither the least
// nor the greatest can be the median. Each step drops those two and takes in one more value.
template <int count>
DEVICE float middle(float (&values)[count]) {
#pragma unroll
    for (int step = 0; step < count / 2; step++) {
        float least = fminf(values[2 * step], values[2 * step + 1]);
        float greatest = fmaxf(values[2 * step], values[2 * step + 1]);
#pragma unroll
        for (int i = 0; i < count; i++) {
            if (i < 2 * step + 2 || i > count / 2 + 1 + step) continue;
            const float larger = fmaxf(values[i], least);
            least = fminf(values[i], least);
            values[i] = fminf(larger, greatest);
            greatest = fmaxf(larger, greatest);
        }
    }
    return values[count - 1];
}

template <int side>
DEVICE void median(const Median &args) {
    const int x = pixel_x(), y = pixel_y(), pair = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    float u[side * side], v[side * side];
#pragma unroll
    for (int i = 0; i < side * side; i++) {
        const float2 motion = args.from.at(pair, clamp(x + i % side - side / 2, 0, args.to.width - 1),
                                           clamp(y + i / side - side / 2, 0, args.to.height - 1));
        u[i] = motion.x;
        v[i] = motion.y;
    }
    args.to.at(pair, x, y) = make_float2(middle(u), middle(v));
}

KERNEL tvl1_median_3(const Median args) { median<3>(args); }
KERNEL tvl1_median_5(const Median args) { median<5>(args); }
