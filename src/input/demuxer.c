// Reads a video's packets with libavformat. See demuxer.rs.

#include <libavformat/avformat.h>
#include <stdbool.h>

// Mirrors `Stream` in demuxer.rs.
struct stream {
    const AVCodecParameters *parameters;
    const char *codec;
    int index, width, height, length_bytes;
    int32_t linear[4];
    int64_t frames;
    double seconds, own_seconds, fps, average_fps;
    AVRational tick;
};

// Mirrors `PacketFacts` in demuxer.rs.
struct packet_facts {
    const uint8_t *data;
    int size;
    int64_t pts;
    bool is_hidden, is_damaged, has_settings;
};

AVStream *denseflow_first_video(const AVFormatContext *file);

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

void denseflow_demuxer_close(AVFormatContext *file) { avformat_close_input(&file); }

// Returns NULL if the file has no video stream.
AVFormatContext *denseflow_demuxer_open(const char *path, struct stream *found) {
    AVFormatContext *file = NULL;
    if (avformat_open_input(&file, path, NULL, NULL) < 0) return NULL;
    // Only the container's matrix counts, so it is read before any picture is looked at.
    AVStream *video = denseflow_first_video(file);
    const int32_t upright[5] = {1, 0, 0, 0, 1}, *matrix = video ? display_matrix(video) : NULL;
    if (!matrix) matrix = upright;
    found->linear[0] = matrix[0], found->linear[1] = matrix[1];
    found->linear[2] = matrix[3], found->linear[3] = matrix[4];

    avformat_find_stream_info(file, NULL);
    if (!(video = denseflow_first_video(file))) {
        avformat_close_input(&file);
        return NULL;
    }
    found->parameters = video->codecpar;
    found->codec = avcodec_get_name(video->codecpar->codec_id);
    const uint8_t *extra = video->codecpar->extradata;
    bool is_avcc = video->codecpar->codec_id == AV_CODEC_ID_H264 &&
                   video->codecpar->extradata_size > 4 && extra[0] == 1;
    found->length_bytes = is_avcc ? (extra[4] & 3) + 1 : 0;
    found->index = video->index;
    found->width = video->codecpar->width, found->height = video->codecpar->height;
    found->frames = video->nb_frames;
    found->seconds = file->duration / (double)AV_TIME_BASE;
    found->own_seconds = video->duration * av_q2d(video->time_base);
    found->fps = av_q2d(av_guess_frame_rate(file, video, NULL));
    found->average_fps = av_q2d(video->avg_frame_rate);
    found->tick = video->time_base;
    return file;
}

void denseflow_packet_free(AVPacket *packet) { av_packet_free(&packet); }

// The next packet of stream `index` that holds something, or NULL at the end.
AVPacket *denseflow_demuxer_read(AVFormatContext *file, int index, struct packet_facts *facts) {
    AVPacket *packet = av_packet_alloc();
    for (; packet && av_read_frame(file, packet) >= 0; av_packet_unref(packet)) {
        if (packet->stream_index != index || !packet->size) continue;
        facts->data = packet->data, facts->size = packet->size, facts->pts = packet->pts;
        facts->is_hidden = packet->flags & AV_PKT_FLAG_DISCARD;
        facts->is_damaged = packet->flags & AV_PKT_FLAG_CORRUPT;
        facts->has_settings = av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL) ||
                              av_packet_get_side_data(packet, AV_PKT_DATA_PARAM_CHANGE, NULL);
        return packet;
    }
    av_packet_free(&packet);
    return NULL;
}
