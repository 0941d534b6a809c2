// Decodes packets with libavcodec, and converts pictures with libswscale. See codec.rs,
// decoded.rs and painter.rs.

#include <libavcodec/avcodec.h>
#include <libavutil/imgutils.h>
#include <libswscale/swscale.h>
#include <stdbool.h>

// Mirrors `Facts` in decoded.rs.
struct facts {
    int width, height;
    int64_t timestamp, pts, dts;
    bool is_damaged, is_interlaced;
    // Only of a picture in yuv420p.
    uint8_t *planes[3];
    int strides[3];
};

// Mirrors `Scaler` in painter.rs.
struct scaler {
    struct SwsContext *context;
    int width, height, format;
};

// Mirror `Reception` and `Answer` in codec.rs.
enum reception { QUIET, WARNING, ERROR };
enum answer { PICTURE, HUNGRY, FAILED, ENDED };

void denseflow_watch_log(const void *context);
int denseflow_unwatch_log(void);

void denseflow_codec_close(AVCodecContext *codec) { avcodec_free_context(&codec); }

// Returns NULL if nothing here decodes such a stream.
AVCodecContext *denseflow_codec_open(const AVCodecParameters *parameters, AVRational tick,
                                     int threads) {
    const AVCodec *kind = avcodec_find_decoder(parameters->codec_id);
    AVCodecContext *codec = kind ? avcodec_alloc_context3(kind) : NULL;
    if (!codec) return NULL;
    codec->thread_count = threads;
    codec->pkt_timebase = tick;
    if (avcodec_parameters_to_context(codec, parameters) < 0 ||
        avcodec_open2(codec, kind, NULL) < 0)
        avcodec_free_context(&codec);
    return codec;
}

// No packet ends the stream.
enum reception denseflow_codec_send(AVCodecContext *codec, const AVPacket *packet, int64_t pts) {
    AVPacket *copy = packet ? av_packet_clone(packet) : NULL;
    if (packet && !copy) return ERROR;
    if (copy) copy->pts = pts;
    denseflow_watch_log(codec);
    int result = avcodec_send_packet(codec, copy), level = denseflow_unwatch_log();
    av_packet_free(&copy);
    return result < 0 || level <= AV_LOG_ERROR ? ERROR : level <= AV_LOG_WARNING ? WARNING : QUIET;
}

static void describe(const AVFrame *frame, struct facts *facts) {
    *facts = (struct facts){
        .width = frame->width,
        .height = frame->height,
        .timestamp = frame->best_effort_timestamp,
        .pts = frame->pts,
        .dts = frame->pkt_dts,
        .is_damaged = frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT,
#ifdef AV_FRAME_FLAG_INTERLACED
        .is_interlaced = frame->flags & AV_FRAME_FLAG_INTERLACED,
#else
        .is_interlaced = frame->interlaced_frame,
#endif
    };
    for (int i = 0; i < 3 && frame->format == AV_PIX_FMT_YUV420P; i++)
        facts->planes[i] = frame->data[i], facts->strides[i] = frame->linesize[i];
}

enum answer denseflow_codec_receive(AVCodecContext *codec, AVFrame *frame, struct facts *facts) {
    int result = avcodec_receive_frame(codec, frame);
    describe(frame, facts);
    if (result >= 0) return PICTURE;
    return result == AVERROR(EAGAIN) ? HUNGRY : result == AVERROR_EOF ? ENDED : FAILED;
}

int denseflow_codec_delay(const AVCodecContext *codec) { return codec->has_b_frames; }

size_t denseflow_codec_bytes(const AVCodecContext *codec) {
    int samples = av_image_get_buffer_size(codec->pix_fmt, codec->width, codec->height, 1);
    if (samples < 0) return 0;
    // A picture also keeps its motion vectors.
    size_t picture = samples + (size_t)codec->width * codec->height * 3 / 4;
    return picture * (codec->refs + codec->has_b_frames + codec->thread_count + 1);
}

void denseflow_frame_free(AVFrame *frame) { av_frame_free(&frame); }

static bool has_shape(const AVFrame *frame, int format, int width, int height) {
    return frame->data[0] && frame->format == format && frame->width == width &&
           frame->height == height;
}

// Gives `frame` room for such a picture, unless it has that.
static bool shape(AVFrame *frame, int format, int width, int height) {
    if (has_shape(frame, format, width, height)) return true;
    av_frame_unref(frame);
    frame->format = format, frame->width = width, frame->height = height;
    return av_frame_get_buffer(frame, 64) >= 0;
}

// Leaves `to` empty if that fails.
void denseflow_frame_copy(AVFrame *to, const AVFrame *from, struct facts *facts) {
    if (!shape(to, from->format, from->width, from->height) || av_frame_copy(to, from) < 0)
        av_frame_unref(to);
    describe(to, facts);
}

// The same from the planes of a picture in yuv420p, without padding.
void denseflow_frame_unpack(AVFrame *to, const uint8_t *bytes, int width, int height,
                            struct facts *facts) {
    AVFrame *from = av_frame_alloc();
    if (!from) return;
    from->format = AV_PIX_FMT_YUV420P, from->width = width, from->height = height;
    av_image_fill_arrays(from->data, from->linesize, bytes, from->format, width, height, 1);
    denseflow_frame_copy(to, from, facts);
    av_frame_free(&from);
}

// Copies the planes without their padding if they fit. Returns their bytes, or less than 0.
int denseflow_frame_pack(const AVFrame *frame, uint8_t *bytes, int room) {
    int size = av_image_get_buffer_size(frame->format, frame->width, frame->height, 1);
    if (size < 0 || size > room) return size;
    return av_image_copy_to_buffer(bytes, room, (const uint8_t *const *)frame->data,
                                   frame->linesize, frame->format, frame->width, frame->height, 1);
}

// The picture in BGR, converted into `bgr` as OpenCV does it, or NULL. Its rows are `stride` apart.
const uint8_t *denseflow_frame_bgr(const AVFrame *frame, struct scaler *scaler, AVFrame *bgr,
                                   int *stride) {
    if (!frame->data[0] || !shape(bgr, AV_PIX_FMT_BGR24, frame->width, frame->height)) return NULL;
    // sws_getCachedContext would make a new context for every picture in JPEG's range.
    if (!scaler->context || !has_shape(frame, scaler->format, scaler->width, scaler->height)) {
        sws_freeContext(scaler->context);
        scaler->width = frame->width, scaler->height = frame->height;
        scaler->format = frame->format;
        scaler->context = sws_getContext(frame->width, frame->height, frame->format, bgr->width,
                                         bgr->height, bgr->format, SWS_BICUBIC, NULL, NULL, NULL);
    }
    if (!scaler->context || sws_scale(scaler->context, (const uint8_t *const *)frame->data,
                                      frame->linesize, 0, frame->height, bgr->data,
                                      bgr->linesize) < 0)
        return NULL;
    *stride = bgr->linesize[0];
    return bgr->data[0];
}
