// The pyramid, its derivatives, and the move of the flow to the next larger level.
#pragma once
#include "../common.cuh"

struct BroxBase {
    Stack<const unsigned char> frames;
    Stack<float> to;
    float grey_scale;
};

KERNEL brox_base(const BroxBase args) {
    const int x = pixel_x(), y = pixel_y(), frame = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    args.to.at(frame, x, y) = args.frames.at(frame, x, y) * args.grey_scale;
}

template <typename T>
struct BroxResize {
    Stack<const T> from;
    Stack<T> to;
    // For each new column and then each new row: the index of the first source column or row that
    // it reads, followed by `taps` weights.
    const float *table;
    int taps;
    float factor;
};

DEVICE void add_weighted(float &sum, float weight, float value) { sum = fmaf(weight, value, sum); }

DEVICE void add_weighted(float2 &sum, float weight, float2 value) {
    sum = make_float2(fmaf(weight, value.x, sum.x), fmaf(weight, value.y, sum.y));
}

template <typename T>
DEVICE void resize(const BroxResize<T> &args) {
    const int x = pixel_x(), y = pixel_y(), index = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    const float *across = args.table + x * (args.taps + 1), *down = args.table + (args.to.width + y) * (args.taps + 1);
    T sum = {}, scaled = {};
    for (int j = 0; j < args.taps; j++) {
        const T *line = &args.from.at(index, 0, min((int)down[0] + j, args.from.height - 1));
        T row = {};
        for (int i = 0; i < args.taps; i++) {
            add_weighted(row, across[1 + i], line[min((int)across[0] + i, args.from.width - 1)]);
        }
        add_weighted(sum, down[1 + j], row);
    }
    add_weighted(scaled, args.factor, sum);
    args.to.at(index, x, y) = scaled;
}

KERNEL brox_shrink(const BroxResize<float> args) { resize(args); }
KERNEL brox_enlarge(const BroxResize<float2> args) { resize(args); }

struct Derivatives {
    Stack<const float> images;
    Stack<float2> first;   // along x and along y
    Stack<float4> second;  // xx, xy, yy, and the image itself
};

// The five-point derivative at index `i` of a line whose samples lie `step` floats apart.
DEVICE float derivative(const float *line, int step, int i, int length) {
    const auto at = [=](int j) { return line[clamp(j < 0 ? 1 - j : min(j, 2 * length - 1 - j), 0, length - 1) * step]; };
    return (8.0f * (at(i + 1) - at(i - 1)) - (at(i + 2) - at(i - 2))) * (1.0f / 12.0f);
}

KERNEL brox_first_derivatives(const Derivatives args) {
    const int x = pixel_x(), y = pixel_y(), frame = image_index();
    const Stack<const float> &images = args.images;
    if (x >= images.width || y >= images.height) return;
    args.first.at(frame, x, y) = make_float2(derivative(&images.at(frame, 0, y), 1, x, images.width),
                                             derivative(&images.at(frame, x, 0), images.pitch, y, images.height));
}

KERNEL brox_second_derivatives(const Derivatives args) {
    const int x = pixel_x(), y = pixel_y(), frame = image_index();
    const Stack<float2> &first = args.first;
    if (x >= first.width || y >= first.height) return;
    args.second.at(frame, x, y) = make_float4(derivative(&first.at(frame, 0, y).x, 2, x, first.width),
                                              derivative(&first.at(frame, 0, y).y, 2, x, first.width),
                                              derivative(&first.at(frame, x, 0).y, 2 * first.pitch, y, first.height),
                                              args.images.at(frame, x, y));
}
