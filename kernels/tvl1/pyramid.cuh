// The pyramid. Its images repeat their edge one pixel outward, and further on the right and
// below until they are four pixels large, so that the warp reads them without clamping.
#pragma once
#include "../common.cuh"

// The pixel, from -1, that this thread writes, and the one within the image whose value it takes.
struct BorderedPixel {
    int x, y, source_x, source_y;
    bool exists;

    METHOD BorderedPixel(const Stack<float> &to)
        : x(pixel_x() - 1), y(pixel_y() - 1), source_x(clamp(x, 0, to.width - 1)),
          source_y(clamp(y, 0, to.height - 1)),
          exists(x <= max(to.width, 4) && y <= max(to.height, 4)) {}
};

struct Tvl1Base {
    Stack<const unsigned char> frames;
    Stack<float> to;
};

KERNEL tvl1_base(const Tvl1Base args) {
    const BorderedPixel pixel(args.to);
    if (!pixel.exists) return;
    args.to.at(image_index(), pixel.x, pixel.y) = args.frames.at(image_index(), pixel.source_x, pixel.source_y);
}

struct Tvl1Shrink {
    Stack<const float> from;
    Stack<float> to;
    float ratio;
};

KERNEL tvl1_shrink(const Tvl1Shrink args) {
    const BorderedPixel pixel(args.to);
    if (!pixel.exists) return;
    const int frame = image_index();
    const Between column(pixel.source_x * args.ratio, args.from.width);
    const Between row(pixel.source_y * args.ratio, args.from.height);
    args.to.at(frame, pixel.x, pixel.y) = Bilinear(column.fraction, row.fraction).mix(
        args.from.at(frame, column.low, row.low), args.from.at(frame, column.high, row.low),
        args.from.at(frame, column.low, row.high), args.from.at(frame, column.high, row.high));
}
