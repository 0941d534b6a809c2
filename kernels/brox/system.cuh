// The image warp, and the linear system that each round builds from the errors that the warp finds.
#pragma once
#include "images.cuh"

// The planes of a pair's system. A sweep sets
//   p to (1 - ω)·p + GAIN_P·(Σ k·p(neighbour) + REST_P + COUPLING·q), and then q likewise.
enum { LEFT_LINK, UPPER_LINK, GAIN_P, GAIN_Q, REST_P, REST_Q, COUPLING, SYSTEM_PLANES };

// One level, for a batch of pairs.
struct BroxLevel {
    Derivatives frames;
    const int2 *pairs;     // the indices of each pair's two frames
    Stack<float2> flow;    // (u, v)
    Stack<float4> errors;  // two per pair: (gx, gy, e, ex) and (hxx, hxy, hyy, ey)
    // These two are padded with zeros to whole patches of 4 x 4 pixels.
    Stack<float2> step;  // (p, q)
    Stack<float> system;
    float half_over_alpha, gamma, omega, epsilon;
};

// Folds a position into a line that is mirrored half a pixel past each end.
DEVICE float reflect(float position, int length) {
    const float period = 2.0f * length, near = position - roundf((position + 0.5f) / period) * period;
    return fminf(fmaxf(fmaxf(near, -1.0f - near), 0.0f), length - 1);
}

KERNEL brox_warp(const BroxLevel level) {
    const int x = pixel_x(), y = pixel_y(), pair = image_index(), width = level.flow.width, height = level.flow.height;
    if (x >= width || y >= height) return;
    const int2 frames = level.pairs[pair];
    const float2 motion = level.flow.at(pair, x, y);
    const Between column(reflect(x + motion.x, width), width), row(reflect(y + motion.y, height), height);
    const Bilinear weights(column.fraction, row.fraction);
    float2 g[4];
    float4 h[4];
    FOR_4(i) {
        const int from_x = i % 2 ? column.high : column.low, from_y = i / 2 ? row.high : row.low;
        g[i] = level.frames.first.at(frames.y, from_x, from_y);
        h[i] = level.frames.second.at(frames.y, from_x, from_y);
    }
#define WARPED(corners, member) weights.mix(corners[0].member, corners[1].member, corners[2].member, corners[3].member)
    const float gx = WARPED(g, x), gy = WARPED(g, y), e = WARPED(h, w) - level.frames.images.at(frames.x, x, y);
    const float2 slope = level.frames.first.at(frames.x, x, y);
    level.errors.at(2 * pair, x, y) = make_float4(gx, gy, e, gx - slope.x);
    level.errors.at(2 * pair + 1, x, y) = make_float4(WARPED(h, x), WARPED(h, y), WARPED(h, z), gy - slope.y);
}

// A pixel's (u, v) and, in z and w, its newest flow (u + p, v + q).
typedef float4 Motions;

// The smoothness weight k of the link from pixel `a` to pixel `b`. Their neighbours at right angles
// to the link lie `side` entries away.
DEVICE float link_weight(const Motions *a, const Motions *b, int side, float epsilon) {
    const float along_u = b->z - a->z, across_u = 0.25f * ((b[side].z - b[-side].z) + (a[side].z - a[-side].z));
    const float along_v = b->w - a->w, across_v = 0.25f * ((b[side].w - b[-side].w) + (a[side].w - a[-side].w));
    const float u = fmaf(along_u, along_u, across_u * across_u), v = fmaf(along_v, along_v, across_v * across_v);
    return 0.5f * rsqrtf(u + v + epsilon);
}

// For blocks of 32 x 8 threads.
KERNEL __launch_bounds__(256) brox_system(const BroxLevel level) {
    const int PITCH = 34;
    __shared__ Motions tile[10 * PITCH];
    const int x = pixel_x(), y = pixel_y(), pair = image_index(), width = level.flow.width, height = level.flow.height;
    // These loads come first, to be in flight together with the tile's.
    const int near_x = min(x, width - 1), near_y = min(y, height - 1);
    const float4 g = level.errors.at(2 * pair, near_x, near_y), h = level.errors.at(2 * pair + 1, near_x, near_y);
    const float2 step = level.step.at(pair, near_x, near_y);
    for (int i = threadIdx.y * 32 + threadIdx.x; i < 10 * PITCH; i += 256) {
        const int from_x = clamp(blockIdx.x * 32 + i % PITCH - 1, 0, width - 1);
        const int from_y = clamp(blockIdx.y * 8 + i / PITCH - 1, 0, height - 1);
        const float2 start = level.flow.at(pair, from_x, from_y), added = level.step.at(pair, from_x, from_y);
        tile[i] = make_float4(start.x, start.y, start.x + added.x, start.y + added.y);
    }
    __syncthreads();
    if (x >= level.system.width || y >= level.system.height) return;

    const Motions *own = tile + (threadIdx.y + 1) * PITCH + threadIdx.x + 1;
    const Motions *neighbours[4] = {own - 1, own - PITCH, own + 1, own + PITCH};
    const float links[4] = {x > 0 ? link_weight(own - 1, own, PITCH, level.epsilon) : 0.0f,
                            y > 0 ? link_weight(own - PITCH, own, 1, level.epsilon) : 0.0f,
                            x + 1 < width ? link_weight(own, own + 1, PITCH, level.epsilon) : 0.0f,
                            y + 1 < height ? link_weight(own, own + PITCH, 1, level.epsilon) : 0.0f};
    float total = 0.0f, pull_u = 0.0f, pull_v = 0.0f;
    FOR_4(i) {
        total += links[i];
        pull_u = fmaf(links[i], neighbours[i]->x - own->x, pull_u);
        pull_v = fmaf(links[i], neighbours[i]->y - own->y, pull_v);
    }

    // The factors of p, of q and of 1 in the three errors.
    const float3 a = {g.x, h.x, h.y}, b = {g.y, h.y, h.z}, c = {g.z, g.w, h.w};
    const float3 r = {fmaf(b.x, step.y, fmaf(a.x, step.x, c.x)), fmaf(b.y, step.y, fmaf(a.y, step.x, c.y)),
                      fmaf(b.z, step.y, fmaf(a.z, step.x, c.z))};
    const auto j = [&](float3 m, float3 n) { return fmaf(level.gamma, fmaf(m.y, n.y, m.z * n.z), m.x * n.x); };
    const float d = level.half_over_alpha * rsqrtf(j(r, r) + level.epsilon);
    const float values[SYSTEM_PLANES] = {links[0],
                                         links[1],
                                         level.omega / fmaf(d, j(a, a), total),
                                         level.omega / fmaf(d, j(b, b), total),
                                         fmaf(-d, j(a, c), pull_u),
                                         fmaf(-d, j(b, c), pull_v),
                                         -d * j(a, b)};
    // Only the pixel of a 1 x 1 frame has no links.
    const bool moves = x < width && y < height && total > 0.0f;
#pragma unroll
    for (int i = 0; i < SYSTEM_PLANES; i++) level.system.at(SYSTEM_PLANES * pair + i, x, y) = moves ? values[i] : 0.0f;
}

KERNEL brox_add_step(const BroxLevel level) {
    const int x = pixel_x(), y = pixel_y(), pair = image_index();
    if (x >= level.flow.width || y >= level.flow.height) return;
    add_weighted(level.flow.at(pair, x, y), 1.0f, level.step.at(pair, x, y));
}
