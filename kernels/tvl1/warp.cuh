// The image warp, which linearises the brightness error around the current flow.
#pragma once
#include "links.cuh"

// The weights of Keys' cubic for the four samples from `first` on.
struct Cubic {
    int first;
    float weights[4];

    METHOD Cubic(float position) {
        const int whole = __float2int_rd(position);
        const float t = position - whole, s = 1.0f - t, bulge = -0.5f * t * s;
        first = whole - 1;
        weights[0] = bulge * s;
        weights[3] = bulge * t;
        weights[1] = fmaf(-2.0f, weights[0], s + weights[3]);
        weights[2] = fmaf(-2.0f, weights[3], t + weights[0]);
    }

    METHOD bool is_within(int length) const { return first >= 0 && first <= length - 4; }

    // Moves the weight of each sample outside the line to its end, as clamping the index would.
    METHOD void fold(int length) {
        float *const w = weights;
#pragma unroll 1
        for (first = clamp(first, -3, length - 1); first > length - 4; first--) {
            w[3] += w[2], w[2] = w[1], w[1] = w[0], w[0] = 0.0f;
        }
#pragma unroll 1
        for (; first < 0; first++) w[0] += w[1], w[1] = w[2], w[2] = w[3], w[3] = 0.0f;
    }

    METHOD float mix(float a, float b, float c, float d) const {
        return fmaf(d, weights[3], fmaf(c, weights[2], fmaf(b, weights[1], a * weights[0])));
    }
};

DEVICE bool is_inside(float position, int length) { return position >= -0.5f && position <= length - 0.5f; }

// The data term at one pixel as (G.x, G.y, C, -1 / |G|²), with G = 2λθ·g. In this scale the
// flow moves by G times the clamp of -(C + G·flow) / |G|² to ±½. `frames` has the index of
// each frame's first pixel.
DEVICE float4 data_term(const Tvl1Level &level, int2 frames, int x, int y, float u, float v) {
    const int width = level.images.width, height = level.images.height, pitch = level.images.pitch;
    const float to_x = fmaf(u, 1.0f / UNIT, x), to_y = fmaf(v, 1.0f / UNIT, y);
    const float original = level.images.samples[frames.x + y * pitch + x];
    Cubic across(to_x), down(to_y);
    float scale = UNIT * level.lambda_theta;
    if (!(across.is_within(width) && down.is_within(height))) {
        if (level.skip_outside && !(is_inside(to_x, width) && is_inside(to_y, height))) scale = 0.0f;
        across.fold(width);
        down.fold(height);
    }
    // The central differences come from the same 6 x 6 pixels as the value.
    // The compiler would widen the sums of a signed index to 64 bits.
    unsigned index = frames.y + (down.first - 1) * pitch + across.first;
    float value[6], slope[6];
#pragma unroll
    for (int i = 0; i < 6; i++, index += pitch) {
        const float *row = level.images.samples + (int)index;
        value[i] = across.mix(row[0], row[1], row[2], row[3]);
        if (i > 0 && i < 5) slope[i] = across.mix(row[1] - row[-1], row[2] - row[0], row[3] - row[1], row[4] - row[2]);
    }
    const float error = down.mix(value[1], value[2], value[3], value[4]) - original;
    const float gx = scale * down.mix(slope[1], slope[2], slope[3], slope[4]);
    const float gy =
        scale * down.mix(value[2] - value[0], value[3] - value[1], value[4] - value[2], value[5] - value[3]);
    const float norm = fmaf(gx, gx, gy * gy);
    return make_float4(gx, gy, fmaf(-gy, v, fmaf(-gx, u, 2.0f * UNIT * scale * error)),
                       norm > level.flat ? approximate_reciprocal(-norm) : 0.0f);
}

// All threads of the block replace the flow that `flow_to_shared` left by the band's data term.
DEVICE void linearise(const Tvl1Level &level, const int &pair, const Band &band) {
    barrier();
    // A batch has fewer than 2³¹ pixels, so these indices fit in an int.
    const int2 frames = make_int2(level.pairs[pair].x * level.images.stride, level.pairs[pair].y * level.images.stride);
    band.for_each_pixel(level, [&](int x, int y, float4 &data) {
        data = data_term(level, frames, x, y, data.x, data.y);
    });
    __syncwarp();
    barrier();
}
