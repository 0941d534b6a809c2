// The pyramid. Its images repeat their edge one pixel outward, and further on the right and
// below until they are four pixels large, so that the warp reads them without clamping.
#pragma once
#include "../shrink.cuh"

// The pixel that this thread writes, whose coordinates start at -1 for the border, and the pixel
// within the image whose value it takes.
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

// This kernel writes an intermediate image, which has no border.
KERNEL tvl1_shrink_columns(const Shrink<float> args) {
    const int x = pixel_x(), y = pixel_y(), frame = image_index();
    if (x >= args.to.width || y >= args.to.height) return;
    args.to.at(frame, x, y) = shrunk(args, &args.from.at(frame, x, 0), args.from.pitch, args.from.height, y);
}

KERNEL tvl1_shrink_rows(const Shrink<float> args) {
    const BorderedPixel pixel(args.to);
    if (!pixel.exists) return;
    const float *row = &args.from.at(image_index(), 0, pixel.source_y);
    args.to.at(image_index(), pixel.x, pixel.y) = shrunk(args, row, 1, args.from.width, pixel.source_x);
}
