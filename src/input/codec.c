// Decodes with libavcodec directly. See codec.rs.

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>
#include <math.h>
#include <stdbool.h>

// Mirrors `Facts` in codec.rs.
struct facts {
    int width, height;
    double frames, fps, seconds;
};

struct decoder {
    AVFormatContext *file;
    AVStream *stream;
    AVCodecContext *codec;
    AVPacket *packet;
    AVFrame *frame, *bgr;
    struct SwsContext *converter;
};

AVStream *denseflow_first_video(const AVFormatContext *file);

void denseflow_decoder_close(struct decoder *decoder) {
    if (!decoder) return;
    sws_freeContext(decoder->converter);
    av_frame_free(&decoder->bgr);
    av_frame_free(&decoder->frame);
    av_packet_free(&decoder->packet);
    avcodec_free_context(&decoder->codec);
    avformat_close_input(&decoder->file);
    av_free(decoder);
}

static bool start(struct decoder *decoder, const char *path, int threads) {
    if (avformat_open_input(&decoder->file, path, NULL, NULL) < 0) return false;
    avformat_find_stream_info(decoder->file, NULL);
    if (!(decoder->stream = denseflow_first_video(decoder->file))) return false;
    const AVCodec *codec = avcodec_find_decoder(decoder->stream->codecpar->codec_id);
    if (!codec || !(decoder->codec = avcodec_alloc_context3(codec))) return false;
    decoder->codec->thread_count = threads;
    decoder->codec->pkt_timebase = decoder->stream->time_base;
    decoder->packet = av_packet_alloc();
    decoder->frame = av_frame_alloc();
    decoder->bgr = av_frame_alloc();
    return decoder->packet && decoder->frame && decoder->bgr &&
           avcodec_parameters_to_context(decoder->codec, decoder->stream->codecpar) >= 0 &&
           avcodec_open2(decoder->codec, codec, NULL) >= 0;
}

// Returns NULL if the file holds nothing to decode.
struct decoder *denseflow_decoder_open(const char *path, int threads, struct facts *facts) {
    struct decoder *decoder = av_mallocz(sizeof *decoder);
    if (!decoder || !start(decoder, path, threads)) {
        denseflow_decoder_close(decoder);
        return NULL;
    }
    facts->fps = av_q2d(av_guess_frame_rate(decoder->file, decoder->stream, NULL));
    facts->frames = decoder->stream->nb_frames;
    if (facts->frames <= 0)
        facts->frames = decoder->file->duration / (double)AV_TIME_BASE * facts->fps + 0.5;
    return decoder;
}

// Moves to the next picture, past any damaged packets. Returns false at the end.
bool denseflow_decoder_next(struct decoder *decoder, struct facts *facts) {
    AVFrame *frame = decoder->frame;
    // Once the file has ended, a codec may answer with errors instead of the end.
    for (int patience = 64; patience > 0;) {
        int result = avcodec_receive_frame(decoder->codec, frame);
        if (result == AVERROR_EOF) break;
        if (result >= 0) {
            int64_t time = frame->best_effort_timestamp;
            facts->seconds = time == AV_NOPTS_VALUE ? NAN : time * av_q2d(decoder->stream->time_base);
            facts->width = frame->width, facts->height = frame->height;
            return true;
        }
        if (av_read_frame(decoder->file, decoder->packet) < 0) {
            avcodec_send_packet(decoder->codec, NULL);
            patience--;
        } else if (decoder->packet->stream_index == decoder->stream->index && decoder->packet->size) {
            avcodec_send_packet(decoder->codec, decoder->packet);
        }
        av_packet_unref(decoder->packet);
    }
    return false;
}

// The current picture in BGR, converted as OpenCV does it, or NULL. Its rows are `stride` apart.
const uint8_t *denseflow_decoder_picture(struct decoder *decoder, int *stride) {
    AVFrame *frame = decoder->frame, *bgr = decoder->bgr;
    if (!frame->data[0]) return NULL;
    if (!bgr->data[0] || bgr->width != frame->width || bgr->height != frame->height) {
        av_frame_unref(bgr);
        bgr->format = AV_PIX_FMT_BGR24, bgr->width = frame->width, bgr->height = frame->height;
        if (av_frame_get_buffer(bgr, 64) < 0) return NULL;
    }
    decoder->converter =
        sws_getCachedContext(decoder->converter, frame->width, frame->height, frame->format,
                             bgr->width, bgr->height, bgr->format, SWS_BICUBIC, NULL, NULL, NULL);
    if (!decoder->converter ||
        sws_scale(decoder->converter, (const uint8_t *const *)frame->data, frame->linesize, 0,
                  frame->height, bgr->data, bgr->linesize) < 0)
        return NULL;
    *stride = bgr->linesize[0];
    return bgr->data[0];
}
