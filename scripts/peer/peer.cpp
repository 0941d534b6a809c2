// Times OpenCV's CUDA optical flow, with the parameters that the earlier denseflow tools pass.
//
//   peer ALGORITHM WIDTH HEIGHT STREAMS FIRST_FLOWS CLIP...
//
// Each CLIP is a file of raw grey frames. The flow of each clip's first pair goes to FIRST_FLOWS
// as raw floats, and the pairs per second to standard output. Uploads and downloads are timed too.
#include <atomic>
#include <chrono>
#include <fstream>
#include <iostream>
#include <thread>
#include <vector>

#include <opencv2/cudaoptflow.hpp>

namespace cuda = cv::cuda;

struct Pair {
    cuda::HostMem a, b;
};

static cv::Ptr<cuda::DenseOpticalFlow> create(const std::string &algorithm) {
    if (algorithm == "tvl1") return cuda::OpticalFlowDual_TVL1::create();
    if (algorithm == "farneback") return cuda::FarnebackOpticalFlow::create();
    if (algorithm == "brox") return cuda::BroxOpticalFlow::create(0.197f, 50.0f, 0.8f, 10, 77, 10);
    throw std::runtime_error("there is no algorithm " + algorithm);
}

// One stream, with its own solver and buffers.
class Lane {
public:
    explicit Lane(const std::string &algorithm) : solver(create(algorithm)), wants_floats(algorithm == "brox") {}

    cv::Mat compute(const Pair &pair) {
        a.upload(pair.a, stream);
        b.upload(pair.b, stream);
        if (wants_floats) {
            a.convertTo(float_a, CV_32F, 1.0 / 255.0, 0.0, stream);
            b.convertTo(float_b, CV_32F, 1.0 / 255.0, 0.0, stream);
        }
        solver->calc(wants_floats ? float_a : a, wants_floats ? float_b : b, flow, stream);
        flow.download(result, stream);
        stream.waitForCompletion();
        return result.createMatHeader();
    }

private:
    cv::Ptr<cuda::DenseOpticalFlow> solver;
    bool wants_floats;
    cuda::Stream stream;
    cuda::GpuMat a, b, float_a, float_b, flow;
    cuda::HostMem result;
};

static void append_pairs(std::vector<Pair> &pairs, const char *path, cv::Size size) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error(std::string("cannot open ") + path);
    for (cuda::HostMem previous;;) {
        const cuda::HostMem frame(size, CV_8U);
        if (!file.read(reinterpret_cast<char *>(frame.data), size.area())) return;
        if (!previous.empty()) pairs.push_back({previous, frame});
        previous = frame;
    }
}

static double pairs_per_second(std::vector<Lane> &lanes, const std::vector<Pair> &pairs) {
    std::atomic<size_t> next{0};
    std::vector<std::thread> threads;
    const auto start = std::chrono::steady_clock::now();
    for (Lane &lane : lanes) {
        threads.emplace_back([&] {
            for (size_t i = next++; i < pairs.size(); i = next++) lane.compute(pairs[i]);
        });
    }
    for (std::thread &thread : threads) thread.join();
    return pairs.size() / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int count, char **words) try {
    if (count < 7) throw std::runtime_error("usage: peer ALGORITHM WIDTH HEIGHT STREAMS FIRST_FLOWS CLIP...");
    const cv::Size size(std::stoi(words[2]), std::stoi(words[3]));
    std::vector<Lane> lanes;
    for (int i = 0; i < std::stoi(words[4]); i++) lanes.emplace_back(words[1]);

    std::vector<Pair> pairs;
    std::ofstream first_flows(words[5], std::ios::binary);
    for (int i = 6; i < count; i++) {
        const size_t first = pairs.size();
        append_pairs(pairs, words[i], size);
        const cv::Mat flow = lanes.at(0).compute(pairs.at(first));
        first_flows.write(flow.ptr<char>(), flow.total() * flow.elemSize());
    }
    // A lane's first pair allocates, and is not timed.
    for (Lane &lane : lanes) lane.compute(pairs[0]);
    std::cout << pairs_per_second(lanes, pairs) << "\n";
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
}
