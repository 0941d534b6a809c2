// The facts about a file that OpenCV does not pass on. They are fields of libavformat's
// structures, whose layout changes between versions, so they are read in C. See container.rs.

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

// A demuxer that skips a damaged part tells only the log. This is the file that the thread is
// reading through, and whether its demuxer has logged an error.
static _Thread_local const AVFormatContext *watched;
static _Thread_local bool has_complained;

static void discard(void *context, int level, const char *format, va_list arguments) {
    (void)format, (void)arguments;
    if (context && context == watched && level <= AV_LOG_ERROR) has_complained = true;
}

void denseflow_silence_ffmpeg(void) { av_log_set_callback(discard); }

bool denseflow_has_decoder(const char *codec) {
    const AVCodecDescriptor *descriptor = avcodec_descriptor_get_by_name(codec);
    return descriptor && avcodec_find_decoder(descriptor->id);
}

// The stream that OpenCV decodes.
AVStream *denseflow_first_video(const AVFormatContext *file) {
    for (unsigned i = 0; i < file->nb_streams; i++)
        if (file->streams[i]->codecpar->codec_type == AVMEDIA_TYPE_VIDEO) return file->streams[i];
    return NULL;
}

static const int32_t *display_matrix(const AVStream *stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVCodecParameters *codec = stream->codecpar;
    const AVPacketSideData *side = av_packet_side_data_get(
        codec->coded_side_data, codec->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    return side ? (const int32_t *)side->data : NULL;
#else
    return (const int32_t *)av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

// Whether the key frames differ in size, or may. Only their headers are parsed.
static bool changes_size(AVFormatContext *file, AVStream *video) {
    enum AVCodecID id = video->codecpar->codec_id;
    // Any frame of these may have a size of its own.
    if (id == AV_CODEC_ID_VP9 || id == AV_CODEC_ID_AV1) return true;
    if (id != AV_CODEC_ID_H264 && id != AV_CODEC_ID_HEVC && id != AV_CODEC_ID_MPEG4) return false;
    for (unsigned i = 0; i < file->nb_streams; i++) file->streams[i]->discard = AVDISCARD_ALL;
    video->discard = AVDISCARD_NONKEY;

    AVCodecParserContext *parser = av_parser_init(id);
    AVCodecContext *codec = avcodec_alloc_context3(NULL);
    AVPacket *packet = av_packet_alloc();
    bool ready = parser && codec && packet && avcodec_parameters_to_context(codec, video->codecpar) >= 0;
    bool changes = false;
    for (int64_t first = 0; ready && !changes && av_read_frame(file, packet) >= 0;
         av_packet_unref(packet)) {
        if (packet->stream_index != video->index) continue;
        changes = av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL);
        if (!(packet->flags & AV_PKT_FLAG_KEY)) continue;
        uint8_t *frame;
        int length;
        parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
        // MPEG-4's parser gives the size to a codec that has none; the others keep it themselves.
        codec->width = codec->height = 0;
        av_parser_parse2(parser, codec, &frame, &length, packet->data, packet->size, 0, 0, 0);
        int64_t size = parser->width ? (int64_t)parser->width << 32 | parser->height
                                     : (int64_t)codec->width << 32 | codec->height;
        if (!first) first = size;
        changes |= size && size != first;
    }
    av_packet_free(&packet);
    avcodec_free_context(&codec);
    av_parser_close(parser);
    return changes;
}

// Leaves `linear` as it is if there is no display matrix. With `sizes`, returns `changes_size`.
bool denseflow_survey(const char *path, const char *demuxer, bool sizes, int32_t linear[4]) {
    AVFormatContext *file = NULL;
    if (avformat_open_input(&file, path, av_find_input_format(demuxer), NULL) < 0) return false;
    AVStream *stream = denseflow_first_video(file);
    const int32_t *matrix = stream ? display_matrix(stream) : NULL;
    if (matrix) {
        linear[0] = matrix[0], linear[1] = matrix[1];
        linear[2] = matrix[3], linear[3] = matrix[4];
    }
    bool changes = sizes && stream && changes_size(file, stream);
    avformat_close_input(&file);
    return changes;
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
    watched = file, has_complained = false;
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
    found->damaged |= has_complained;
    watched = NULL;
    avformat_close_input(&file);
    return true;
}
