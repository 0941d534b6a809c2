// The warp: linearises the brightness error around the current flow.
#pragma once
#include "patch.cuh"

// The weights of Keys' cubic for the four samples from `first` on. Near an end of the line, the
// weight of a sample outside moves to the end, which is what clamping its index would do.
struct Cubic {
    int first;
    float weights[4];

    METHOD Cubic(float position, int length) {
        const float whole = floorf(position), t = position - whole, s = 1.0f - t;
        const float plain[4] = {-0.5f * t * s * s, fmaf(t * t, fmaf(1.5f, t, -2.5f), 1.0f),
                                fmaf(s * s, fmaf(1.5f, s, -2.5f), 1.0f), -0.5f * s * t * t};
        const int wanted = (int)fminf(fmaxf(whole, -4.0f), length + 4.0f) - 1;
        first = clamp(wanted, 0, max(length - 4, 0));
        FOR_4(i) weights[i] = plain[i];
        if (wanted < 0 || wanted + 4 > length) {
            FOR_4(i) weights[i] = 0.0f;
            FOR_4(j) {
                const int target = clamp(wanted + j, 0, length - 1) - first;
                FOR_4(i) if (i == target) weights[i] += plain[j];
            }
        }
    }

    METHOD float mix(float a, float b, float c, float d) const {
        return fmaf(d, weights[3], fmaf(c, weights[2], fmaf(b, weights[1], a * weights[0])));
    }
};

DEVICE bool is_inside(float position, int length) { return position >= -0.5f && position <= length - 0.5f; }

// The data term at one pixel as (G.x, G.y, C, -1 / |G|²), with G = 2λθ·g. In this scale the
// flow moves by G times the clamp of -(C + G·flow) / |G|² to ±½.
DEVICE float4 data_term(const Level &level, int2 frames, int x, int y, float u, float v) {
    const float to_x = x + u, to_y = y + v;
    if (level.skip_outside && !(is_inside(to_x, level.images.width) && is_inside(to_y, level.images.height))) {
        return make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    }
    const Cubic across(to_x, level.images.width), down(to_y, level.images.height);
    // The central differences come from the same 6 x 6 pixels as the value.
    const float *row = &level.images.at(frames.y, across.first, down.first - 1);
    float value[6], slope[6];
#pragma unroll
    for (int i = 0; i < 6; i++, row += level.images.pitch) {
        value[i] = across.mix(row[0], row[1], row[2], row[3]);
        if (i > 0 && i < 5) slope[i] = across.mix(row[1] - row[-1], row[2] - row[0], row[3] - row[1], row[4] - row[2]);
    }
    const float warped = down.mix(value[1], value[2], value[3], value[4]);
    const float gx = 0.5f * down.mix(slope[1], slope[2], slope[3], slope[4]);
    const float gy = 0.5f * down.mix(value[2] - value[0], value[3] - value[1], value[4] - value[2], value[5] - value[3]);
    const float c = fmaf(-gy, v, fmaf(-gx, u, warped)) - level.images.at(frames.x, x, y);

    const float scale = 2.0f * UNIT * level.lambda_theta, norm = fmaf(gx, gx, gy * gy);
    const float epsilon = 1.1920929e-7f;
    return make_float4(gx * scale, gy * scale, c * (scale * UNIT),
                       norm > epsilon ? -approximate_reciprocal(norm * scale * scale) : 0.0f);
}

// Fills the data term of the tile of `across` x `down` patches whose first pixel is (left, top).
// The threads walk along its rows and not through their own patches, so that a warp's reads fall
// on neighbouring pixels.
DEVICE void linearise(const Level &level, int pair, const Patch &patch, const Place &place, int left, int top,
                      int across, int down) {
    FOR_4(r) FOR_4(c) {
        place.own->data[4 * r + c] = make_float4(patch.u.motion[r][c], patch.v.motion[r][c], 0.0f, 0.0f);
    }
    __syncthreads();
    const int2 frames = level.pairs[pair];
    const int width = min(4 * across, level.flow.width - left), height = min(4 * down, level.flow.height - top);
    const int step_x = blockDim.x % width, step_y = blockDim.x / width;
#pragma unroll 1
    for (int x = threadIdx.x % width, y = threadIdx.x / width; y < height;) {
        float4 &data = records[(y >> 2) * across + (x >> 2)].data[(y & 3) * 4 + (x & 3)];
        data = data_term(level, frames, left + x, top + y, data.x * (1.0f / UNIT), data.y * (1.0f / UNIT));
        x += step_x;
        y += step_y + (x >= width);
        if (x >= width) x -= width;
    }
    __syncthreads();
}
