// What is computed once per frame and level: the level's image and its polynomial expansion.
#pragma once
#include "../shrink.cuh"

KERNEL farneback_shrink_columns(const Shrink<unsigned char> args) {
    const int x = pixel_x(), y = pixel_y(), frame = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    args.to.at(frame, x, y) = shrunk(args, &args.from.at(frame, x, 0), args.from.pitch, args.from.height, y);
}

KERNEL farneback_shrink_rows(const Shrink<float> args) {
    const int x = pixel_x(), y = pixel_y(), frame = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    args.to.at(frame, x, y) = shrunk(args, &args.from.at(frame, 0, y), 1, args.from.width, x);
}

// The five coefficients of each pixel of each frame.
struct Expansion {
    Stack<float4> main;  // bx, by, cxx, cyy
    Stack<float> cross;  // cxy
};

// The separable filters below give each thread one column of a strip this wide. The columns
// within a filter's radius of the strip's sides only feed their neighbours.
const int STRIP = 128;

struct Expand {
    Stack<const float> images;
    Expansion to;
    const float4 *moments;  // the Gaussian times 1, t and t², for t = 0..radius
    int radius;
    float linear, square, offset, cross;
};

KERNEL __launch_bounds__(STRIP) farneback_expand(const Expand args) {
    __shared__ float columns[3][STRIP];
    const int i = threadIdx.x, radius = args.radius, frame = blockIdx.z, y = blockIdx.y;
    const int x = blockIdx.x * (STRIP - 2 * radius) + i - radius;
    const float *column = &args.images.at(frame, clamp(x, 0, args.images.width - 1), 0);

    const float centre = args.moments[0].x;
    float m0 = centre * column[y * args.images.pitch], m1 = 0.0f, m2 = 0.0f;
    for (int t = 1; t <= radius; t++) {
        const float4 weight = args.moments[t];
        const float before = column[max(y - t, 0) * args.images.pitch];
        const float after = column[min(y + t, args.images.height - 1) * args.images.pitch];
        m0 = fmaf(weight.x, after + before, m0);
        m1 = fmaf(weight.y, after - before, m1);
        m2 = fmaf(weight.z, after + before, m2);
    }
    columns[0][i] = m0;
    columns[1][i] = m1;
    columns[2][i] = m2;
    __syncthreads();
    if (i < radius || i >= STRIP - radius || x >= args.images.width) return;

    float m00 = centre * m0, m01 = centre * m1, m02 = centre * m2, m10 = 0.0f, m20 = 0.0f, m11 = 0.0f;
    for (int t = 1; t <= radius; t++) {
        const float4 weight = args.moments[t];
        const float even = columns[0][i + t] + columns[0][i - t];
        m00 = fmaf(weight.x, even, m00);
        m10 = fmaf(weight.y, columns[0][i + t] - columns[0][i - t], m10);
        m20 = fmaf(weight.z, even, m20);
        m01 = fmaf(weight.x, columns[1][i + t] + columns[1][i - t], m01);
        m11 = fmaf(weight.y, columns[1][i + t] - columns[1][i - t], m11);
        m02 = fmaf(weight.x, columns[2][i + t] + columns[2][i - t], m02);
    }
    args.to.main.at(frame, x, y) = make_float4(args.linear * m10, args.linear * m01,
                                               fmaf(args.square, m20, args.offset * m00),
                                               fmaf(args.square, m02, args.offset * m00));
    args.to.cross.at(frame, x, y) = args.cross * m11;
}
