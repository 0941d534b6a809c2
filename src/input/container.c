// What a whole file holds, and FFmpeg's log. The facts are fields of libavformat's structures,
// whose layout changes between versions, so they are read in C. See container.rs.

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <stdbool.h>
#include <string.h>

// Mirrors `Contents` in container.rs.
struct contents {
    bool video, cover, audio, decodable, damaged;
    const char *codec;
    int64_t packets;
    double promised_seconds, stored_seconds;
};

// A demuxer or a codec that passes over a damaged part tells only the log. This is the one that
// the thread is watching, and the gravest level at which it has logged.
static _Thread_local const void *watched;
static _Thread_local int gravest;

static void discard(void *context, int level, const char *format, va_list arguments) {
    (void)format, (void)arguments;
    if (context && context == watched) gravest = FFMIN(gravest, level);
}

void denseflow_watch_log(const void *context) { watched = context, gravest = AV_LOG_TRACE; }

// Ends the watch, and returns the gravest level.
int denseflow_unwatch_log(void) {
    watched = NULL;
    return gravest;
}

void denseflow_silence_ffmpeg(void) { av_log_set_callback(discard); }

bool denseflow_has_decoder(const char *codec) {
    const AVCodecDescriptor *descriptor = avcodec_descriptor_get_by_name(codec);
    return descriptor && avcodec_find_decoder(descriptor->id);
}

// The stream that is decoded.
AVStream *denseflow_first_video(const AVFormatContext *file) {
    for (unsigned i = 0; i < file->nb_streams; i++)
        if (file->streams[i]->codecpar->codec_type == AVMEDIA_TYPE_VIDEO) return file->streams[i];
    return NULL;
}

static void read_packets(AVFormatContext *file, const AVStream *video, struct contents *found) {
    AVPacket *packet = av_packet_alloc();
    double start = file->start_time > 0 ? file->start_time / (double)AV_TIME_BASE : 0;
    // Matroska's duration counts from 0, and the others' from the first timestamp.
    if (strstr(file->iformat->name, "matroska")) start = 0;
    for (; packet && av_read_frame(file, packet) >= 0; av_packet_unref(packet)) {
        const AVStream *stream = file->streams[packet->stream_index];
        found->packets += stream == video && !(packet->flags & AV_PKT_FLAG_DISCARD);
        found->damaged |= stream == video && (packet->flags & AV_PKT_FLAG_CORRUPT);
        int64_t time = FFMAX(packet->pts, packet->dts);
        if (time == AV_NOPTS_VALUE) continue;
        double end = ((double)time + packet->duration) * av_q2d(stream->time_base) - start;
        found->stored_seconds = FFMAX(found->stored_seconds, end);
    }
    av_packet_free(&packet);
}

// Reads the whole file. Returns whether its format is known.
bool denseflow_contents(const char *path, struct contents *found) {
    AVFormatContext *file = NULL;
    if (avformat_open_input(&file, path, NULL, NULL) < 0) return false;
    denseflow_watch_log(file);
    avformat_find_stream_info(file, NULL);
    for (unsigned i = 0; i < file->nb_streams; i++) {
        const AVStream *stream = file->streams[i];
        bool cover = stream->disposition & AV_DISPOSITION_ATTACHED_PIC;
        found->cover |= cover;
        found->video |= !cover && stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO;
        found->audio |= stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
    }
    if (found->video) {
        const AVStream *video = denseflow_first_video(file);
        found->codec = avcodec_get_name(video->codecpar->codec_id);
        found->decodable = avcodec_find_decoder(video->codecpar->codec_id);
        if (!strcmp(file->iformat->name, "avi"))
            // The duration of an AVI that was cut is scaled down to match; its frame count is not.
            found->promised_seconds = video->nb_frames * av_q2d(video->time_base);
        else if (file->duration_estimation_method != AVFMT_DURATION_FROM_BITRATE)
            found->promised_seconds = FFMAX(file->duration, 0) / (double)AV_TIME_BASE;
        read_packets(file, video, found);
    }
    found->damaged |= denseflow_unwatch_log() <= AV_LOG_ERROR;
    avformat_close_input(&file);
    return true;
}
