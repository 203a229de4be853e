#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/support/random.h"
#include "wire/frame.h"

namespace shardwell::test {
namespace {

wire::Bytes encoded(const wire::Message& message) {
  wire::Bytes bytes;
  wire::encode(message, bytes);
  return bytes;
}

std::vector<wire::Bytes> sample_frames() {
  const std::vector<float> values{1, 2, 3};
  const store::VariableSpec spec = store::tensor_spec(
      "w", {3, 4}, {Normal{1, 2}, RmsProp{.centered = true}, {5, CosineDecay{6, 0.5}}, 7});
  return {
      encoded(wire::Request{1, wire::DeclareVariable{spec}}),
      encoded(
          wire::Request{2, wire::Commit{8, "why", {{1, wire::PushKind::add, 64}, {}}, {{1, 0.5}}}}),
      encoded(wire::Request{3, wire::PushChunk{9, values}}),
      encoded(wire::Reply{4, wire::VariableDeclared{1, {{0, 4, 12}}, {std::nullopt, 128}}}),
      encoded(wire::ControlMessage(wire::StepPrepared{5, {{1, {0.5, 0.25}}}})),
      encoded(wire::Request{6, wire::QueueCall{"q", wire::PopRecord{{"a", "b"}, true}, 0.5}}),
      encoded(wire::Reply{7, wire::OptimizerStateChunk{3, {values, values}}}),
      encoded(wire::Stop{}),
      encoded(wire::Abort{ErrorCategory::input, "bad"}),
  };
}

TEST(Frame, DecodesToWhatWasEncoded) {
  const std::vector<wire::Bytes> frames = sample_frames();
  for (const wire::Bytes& frame : frames) EXPECT_EQ(encoded(wire::decode(frame)), frame);

  const auto request = std::get<wire::Request>(wire::decode(frames[0]));
  const store::VariableSpec& spec = std::get<wire::DeclareVariable>(request.body).spec;
  EXPECT_THAT(spec.shape, ::testing::ElementsAre(3, 4));
  EXPECT_EQ(spec.config,
            (store::OptimizerConfig{RmsProp{.centered = true}, {5, CosineDecay{6, 0.5}}, 7}));
}

TEST(Frame, AHeadAndAnyTailMakeTheWholeFrame) {
  const auto all = std::as_bytes(std::span("the bulk bytes of a message"));
  for (std::size_t size = 0; size <= all.size(); ++size) {
    const wire::Message message = wire::Request{1, wire::CollectiveSlice{2, all.first(size)}};
    for (std::size_t left_out = 0; left_out <= size; ++left_out) {
      const auto tail = all.first(size).last(left_out);
      wire::Bytes frame;
      wire::encode_head(message, tail, frame);
      frame.insert(frame.end(), tail.begin(), tail.end());
      frame.resize(store::round_up(frame.size(), wire::kFrameAlignment));
      ASSERT_EQ(frame, encoded(message)) << size << ' ' << left_out;
    }
  }
}

TEST(Frame, AStreamYieldsOnlyWholeMessages) {
  wire::Bytes stream;
  std::vector<std::size_t> ends{0};
  for (const wire::Bytes& frame : sample_frames()) {
    std::ranges::copy(frame, std::back_inserter(stream));
    ends.push_back(stream.size());
  }
  for (std::size_t size = 0; size <= stream.size(); ++size) {
    std::size_t messages = 0;
    const std::size_t used =
        wire::decode_all(std::span(stream).first(size), [&](const wire::Message&) { ++messages; });
    ASSERT_EQ(used, *std::prev(std::ranges::upper_bound(ends, size)));
    ASSERT_EQ(used, ends[messages]);
  }
}

TEST(Frame, DamageIsRefusedOrReadWithinBounds) {
  Random random(1);
  const std::vector<wire::Bytes> frames = sample_frames();
  int refused = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    wire::Bytes frame = frames[random.below(frames.size())];
    frame[random.below(frame.size())] = static_cast<std::byte>(random.bits());
    try {
      ASSERT_LE(encoded(wire::decode(frame)).size(), frame.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Frame, OneOverTheLimitIsNotSent) {
  wire::Bytes out(8);
  const wire::Abort huge{ErrorCategory::input, std::string(wire::kMaxFrameBytes, 'x')};
  EXPECT_THAT([&] { wire::encode(huge, out); }, Fails(ErrorCategory::usage, "limit"));
  EXPECT_EQ(out.size(), 8U);
}

}  // namespace
}  // namespace shardwell::test
