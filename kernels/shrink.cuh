// Blurs and resizes along one axis. Only the samples that the resizing reads are blurred.
#pragma once
#include "common.cuh"

template <typename T>
struct Shrink {
    Stack<const T> from;
    Stack<float> to;
    const float *blur;  // for the offsets -radius..radius
    int radius;
    SampleGrid sampling;
};

DEVICE int mirrored(int i, int length) {
    if (length == 1) return 0;
    while (i < 0 || i >= length) i = i < 0 ? -i : 2 * length - 2 - i;
    return i;
}

template <typename T>
DEVICE float blurred(const Shrink<T> &args, const T *line, int step, int length, int centre) {
    float sum = 0.0f;
    if (centre >= args.radius && centre + args.radius < length) {
        const T *sample = line + (centre - args.radius) * step;
        for (int i = 0; i <= 2 * args.radius; i++) sum = fmaf(args.blur[i], sample[i * step], sum);
    } else {
#pragma unroll 1
        for (int i = 0; i <= 2 * args.radius; i++) {
            sum = fmaf(args.blur[i], line[mirrored(centre - args.radius + i, length) * step], sum);
        }
    }
    return sum;
}

template <typename T>
DEVICE float shrunk(const Shrink<T> &args, const T *line, int step, int length, int index) {
    const Between source(args.sampling.position(index), length);
    const float low = blurred(args, line, step, length, source.low);
    if (source.fraction == 0.0f) return low;
    return fmaf(source.fraction, blurred(args, line, step, length, source.high) - low, low);
}
