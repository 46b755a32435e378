// Runs seeded models that use every weight type, KV type and operation, and prints a hash of each.
//
//   driver                    lists the instruction sets that this CPU runs
//   driver INSTRUCTION_SET    prints what golden.txt holds
#include <bit>
#include <cstdio>
#include <numeric>

#include "dispatch.h"
#include "ops/ops.h"
#include "program.h"
#include "sampler.h"
#include "seeded.h"

namespace byheart {
namespace {

constexpr int kThreads = 3;
constexpr int kVocabulary = 141;

// FNV-1a, a word at a time.
class Hash {
 public:
  void add(int word) { state_ = (state_ ^ uint32_t(word)) * 0x100000001b3; }

  void add(float value) {
    require(std::isfinite(value), "a result is not finite, which would hide any difference before it");
    add(std::bit_cast<int>(value));
  }

  void add(const Buffer& buffer) {
    for (int row = 0; row < buffer.rows(); ++row)
      for (int column = 0; column < buffer.width; ++column)
        add(buffer.row(row)[column]);
  }

  void print(const std::string& name) const { std::printf("%s %016llx\n", name.c_str(), state_); }

 private:
  unsigned long long state_ = 0xcbf29ce484222325;
};

BufferPtr buffer(int width) { return std::make_shared<Buffer>(width); }

// Every size of tile, then several tiles, then more tokens than one product takes.
Hash products(const std::string& instruction_set, const WeightType& type) {
  Seeded seeded;
  const int columns = kSuper + std::max(type.block_columns, kGroup);
  const int rows = 13;
  const auto x = buffer(columns);
  const auto plain = buffer(rows);
  const auto gated = buffer(rows);
  const Matrix table = seeded.matrix(type.name, kVocabulary, columns);
  const Matrix gate = table.slice(0, rows);
  const Matrix up = table.slice(kLanes, rows).with_bias(seeded.floats(rows));
  Program program({embed(table, x), linear(x, {{up, plain}}), gated_linear(x, gate, up, Activation::kSilu, gated)},
                  instruction_set, kThreads);
  Hash hash;
  for (int count : {1, 2, 3, 4, 5, 6, 7, 8, 9, 70}) {
    program.run({{seeded.tokens(count, kVocabulary), 0, {0, 1, 2}, count}});
    hash.add(*plain);
    hash.add(*gated);
  }
  return hash;
}

// Enough whole panels that a step of few tokens reads them in streams, for each way of summing a block.
Hash streams(const std::string& instruction_set) {
  constexpr int kRows = 33 * kLanes;
  Seeded seeded;
  const auto x = buffer(kSuper);
  const auto out = buffer(kRows);
  const Matrix table = seeded.matrix("F16", kVocabulary, kSuper);
  Hash hash;
  for (const char* type : {"Q4_0", "Q5_1", "Q8_0", "Q2_K", "Q4_K", "Q6_K", "IQ4_XS", "TQ2_0"}) {
    Program program({embed(table, x), linear(x, {{seeded.matrix(type, kRows, kSuper), out}})}, instruction_set, 1);
    for (int count : {1, 2, 5}) {
      program.run({{seeded.tokens(count, kVocabulary), 0, {0}, count}});
      hash.add(*out);
    }
  }
  return hash;
}

// Panels in threes and twos, the last one short, with every size of wide tile on packed and on unpacked weights.
Hash wide_tiles(const std::string& instruction_set) {
  constexpr int kRows = 7 * kLanes - 3;
  Seeded seeded;
  Hash hash;
  for (const char* type : {"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "MXFP4", "Q2_K", "Q3_K", "Q4_K", "Q5_K",
                           "Q6_K", "IQ4_XS", "TQ2_0"}) {
    const int columns = kSuper + weight_type(type).block_columns;
    const auto x = buffer(columns), out = buffer(kRows);
    const Matrix table = seeded.matrix("F16", kVocabulary, columns), weights = seeded.matrix(type, kRows, columns);
    const Op product = gated_linear(x, weights, weights.with_bias(seeded.floats(kRows)), Activation::kSilu, out);
    Program program({embed(table, x), product}, instruction_set, 1);
    for (int count : {3, 6, 8, 14}) {
      program.run({{seeded.tokens(count, kVocabulary), 0, {0}, count}});
      hash.add(*out);
    }
  }
  return hash;
}

// The largest and the smallest codes times inputs of one sign, on both sides of where their sums leave 16 bits.
template <class Format> void add_extremes(const std::string& instruction_set, const char* type, Hash& hash) {
  constexpr int kPanels = 6;
  const Matrix weights = Seeded().matrix(type, kPanels * kLanes, kSuper);
  for (int panel = 0; panel < kPanels; ++panel)
    std::fill_n(const_cast<uint8_t*>(weights.panel(0, panel)), sizeof Block<Format>::codes, panel % 2 ? 0xff : 0);
  const auto x = buffer(kSuper), out = buffer(kPanels * kLanes);
  float level;
  const Op fill = [&](Step& step) {
    x->resize(step.size());
    for (int row = 0; row < step.size(); ++row) {
      std::fill_n(x->row(row), kSuper, row % 2 ? -level : level);
      std::fill_n(x->row(row), kGroup, 0.f);
      x->row(row)[0] = 127;  // which makes the scale 1
    }
  };
  Program program({fill, linear(x, {{weights, out}})}, instruction_set, 1);
  for (int each : {8, 9, 33, 34, 63, 64, 68, 69, 127}) {
    level = float(each);
    program.run({{{0, 0, 0, 0}, 0, {0}, 4}});
    hash.add(*out);
  }
}

Hash extremes(const std::string& instruction_set) {
  Hash hash;
  add_extremes<Q4_K>(instruction_set, "Q4_K", hash);
  add_extremes<Q5_K>(instruction_set, "Q5_K", hash);
  add_extremes<Q6_K>(instruction_set, "Q6_K", hash);
  add_extremes<IQ4_XS>(instruction_set, "IQ4_XS", hash);
  return hash;
}

// A windowed layer with a GELU MLP, then a full one with experts of both kinds.
std::vector<Op> transformer(Seeded& seeded, const std::shared_ptr<KvCache>& cache, const BufferPtr& logits) {
  constexpr int kWidth = 64;
  constexpr int kHidden = 32;
  constexpr int kExperts = 5;
  constexpr int kQueriesPerKey = 3;
  const int head_size = cache->layer(0).layout.size;
  const int key_width = cache->layer(0).heads * head_size;
  const int query_width = kQueriesPerKey * key_width;
  const auto x = buffer(kWidth);
  const auto normed = buffer(kWidth);
  const auto update = buffer(kWidth);
  const auto hidden = buffer(kHidden);
  const auto q = buffer(query_width);
  const auto k = buffer(key_width);
  const auto v = buffer(key_width);
  const auto attended = buffer(query_width);
  std::vector<Op> ops;
  const auto normalise = [&](BufferPtr in, int size, BufferPtr out) {
    ops.push_back(rms_norm(in, seeded.floats(size), 1e-5f, out));
  };
  const auto project = [&](const char* type, BufferPtr in, BufferPtr out) {
    ops.push_back(linear(in, {{seeded.matrix(type, out->width, in->width), out}}));
  };

  const std::vector<double> frequencies = {1, 0.4, 0.1, 0.03, 0.007, 0.002, 0.0005};
  const auto angles = buffer(2 * int(frequencies.size()));
  ops.push_back(rotary_angles(frequencies, 1.1, angles));
  ops.push_back(embed(seeded.matrix("F16", kVocabulary, kWidth), x));
  ops.push_back(scale(x, 3));
  for (int layer = 0; layer < 2; ++layer) {
    normalise(x, kWidth, normed);
    const Matrix to_q = seeded.matrix("Q4_0", query_width, kWidth);
    const Matrix to_k = seeded.matrix("BF16", key_width, kWidth);
    const Matrix to_v = seeded.matrix("Q8_0", key_width, kWidth);
    ops.push_back(linear(normed, {{to_q, q}, {to_k, k}, {to_v, v}}));
    normalise(q, head_size, q);
    for (const auto& turned : {q, k})
      ops.push_back(rotate(turned, angles, head_size, layer ? Pairing::kHalves : Pairing::kAdjacent));
    ops.push_back(store_kv(k, v, cache, layer));
    if (layer == 1)
      ops.push_back(keep_outputs({x, q}));
    ops.push_back(attention(q, cache, layer, 0.15f, layer ? 0 : 37, attended));
    project("F16", attended, update);
    ops.push_back(add(x, update, 0.7f));
    if (layer == 1)
      break;

    normalise(x, kWidth, normed);
    const Matrix gate = seeded.matrix("Q5_0", kHidden, kWidth);
    ops.push_back(gated_linear(normed, gate, seeded.matrix("Q4_1", kHidden, kWidth), Activation::kGelu, hidden));
    project("IQ4_NL", hidden, update);
    ops.push_back(add(x, update, 1));
  }
  for (ExpertSoftmax softmax : {ExpertSoftmax::kOverUsed, ExpertSoftmax::kOverAll}) {
    const auto scores = buffer(kExperts);
    normalise(x, kWidth, normed);
    project("F32", normed, scores);
    const Matrix gate = seeded.matrix("MXFP4", kHidden, kWidth, kExperts);
    const Matrix up = seeded.matrix("F16", kHidden, kWidth, kExperts);
    ops.push_back(
        experts(normed, scores, gate, up, seeded.matrix("Q5_1", kWidth, kHidden, kExperts), 2, softmax, update));
    ops.push_back(add(x, update, 1));
  }
  normalise(x, kWidth, normed);
  project("Q8_0", normed, logits);
  return ops;
}

void add_samples(Program& program, const Buffer& logits, Hash& hash) {
  std::vector<Draw> draws;
  for (int row = 0; row < logits.rows(); ++row) {
    Draw draw;
    draw.row = draw.position = row;
    draw.seed = 7;
    draw.top_logprobs = 3;
    draw.temperature = float(row % 4) * 0.6f;
    draw.top_k = row % 3 * 20;
    draw.top_p = row % 2 ? 0.9f : 1;
    draw.min_p = row % 5 ? 0 : 0.05f;
    draw.repeat_penalty = 1.3f;
    draw.presence_penalty = 0.4f;
    draw.frequency_penalty = 0.2f;
    if (row % 7 < 3) {
      draw.recent = {1, 2};
      draw.answer = {2, 2, 5};
      draw.bias = {{9, 2.5f}};
    }
    draws.push_back(draw);
  }
  for (const Sample& sample : sample_rows(program.step(), logits, draws)) {
    hash.add(sample.token);
    hash.add(sample.logprob);
    for (const auto& [token, logprob] : sample.top) {
      hash.add(token);
      hash.add(logprob);
    }
  }
}

// A prompt that is longer than a span, then it and a fork of it in steps of a few tokens.
Hash decoding(const std::string& instruction_set, KvType type, int heads, int head_size) {
  constexpr int kPrompt = kSpanTokens + 5;
  constexpr int kLastBlock = kPrompt / kBlockTokens;
  Seeded seeded;
  const auto cache = std::make_shared<KvCache>(type, kLastBlock + 2, std::vector(2, std::pair(heads, head_size)));
  const auto logits = buffer(kVocabulary);
  Program program(transformer(seeded, cache, logits), instruction_set, kThreads);
  Hash hash;
  const auto step = [&](const std::vector<Chunk>& chunks) {
    program.run(chunks);
    hash.add(*logits);
    add_samples(program, *logits, hash);
  };

  std::vector<int> blocks(kLastBlock + 1);
  std::iota(blocks.begin(), blocks.end(), 0);
  step({{seeded.tokens(100, kVocabulary), 0, blocks, 0}});
  step({{seeded.tokens(kPrompt - 100, kVocabulary), 100, blocks, 20}});
  std::vector<int> fork = blocks;
  cache->copy_block(blocks.back(), ++fork.back());
  for (int count = 1, position = kPrompt; count <= 5; position += count++) {
    const std::vector<int> tokens = seeded.tokens(count, kVocabulary);
    step({{tokens, position, blocks, count}, {seeded.tokens(1, kVocabulary), kPrompt + count - 1, fork, 1}});
  }
  return hash;
}

// A convolution, the delta rule and experts routed by sigmoids: two sequences, a snapshot, and drafts.
Hash recurrence(const std::string& instruction_set) {
  constexpr int kHeads = 4;
  constexpr int kKeySize = 20;
  constexpr int kValues = kHeads * 40;
  constexpr int kChannels = 4 * kKeySize + kValues;
  constexpr int kSlots = 4;
  constexpr int kExperts = 5;
  Seeded seeded;
  const auto states = [](int size) {
    const auto memory = std::make_shared<std::vector<float>>(kSlots * size);
    return States{{memory, memory->data()}, kSlots, size, size_t(size)};
  };
  const auto x = buffer(kChannels), qkv = buffer(kChannels), gates = buffer(2 * kHeads), scores = buffer(kExperts);
  const auto alpha = buffer(kHeads), beta = buffer(kHeads), values = buffer(kValues), delayed = buffer(kValues);
  const auto out = buffer(kValues);
  const Matrix table = seeded.matrix("F16", kVocabulary, kChannels), taps = seeded.matrix("F32", kChannels, 4);
  const Matrix to_gates = seeded.matrix("F16", 2 * kHeads, kChannels), router = seeded.matrix("F32", kExperts, kValues);
  const Matrix up = seeded.matrix("Q8_0", kGroup, kValues, kExperts);
  const Matrix down = seeded.matrix("Q8_0", kValues, kGroup, kExperts);
  const std::vector<float> alpha_bias = seeded.floats(kHeads), choice_bias = seeded.floats(kExperts);
  Program program({embed(table, x), linear(x, {{to_gates, gates}}), split(gates, kHeads, beta, alpha),
                   convolve(x, taps, Activation::kSilu, states(3 * kChannels), qkv),
                   delta_rule(qkv, alpha, beta, alpha_bias, {-0.01f, -0.1f, -1, -100}, kKeySize,
                              states(kHeads * kKeySize * 2 * kStripColumns), values),
                   delay(values, states(kValues), delayed), linear(delayed, {{router, scores}}),
                   experts(values, scores, up, up, down, 2, ExpertSoftmax::kSigmoidOverUsed, out, Activation::kSilu, {},
                           choice_bias)},
                  instruction_set, kThreads);
  Hash hash;
  const auto step = [&](const std::vector<Run>& runs) {
    const int count = runs.back().first_row + runs.back().count;
    program.run({{seeded.tokens(count, kVocabulary), 0, {0, 1}, count}}, runs);
    hash.add(*values);
    hash.add(*out);
  };
  step({{0, 40, 0, {{17, 1}, {40, 2}}}});
  step({{0, 5, 2, {{2, 2}}}, {5, 1, 1, {{1, 3}}}});
  step({{0, 1, 2, {{1, 2}}}, {1, 2, 3, {{2, 3}}}});
  return hash;
}

// What Gemma 4 and gpt-oss add: the widest heads, a window in slots, sinks, and biased and clamped experts.
Hash windowed(const std::string& instruction_set) {
  constexpr int kWidth = 2 * kMaxHeadSize;
  constexpr int kNarrow = 64;
  constexpr int kExperts = 3;
  Seeded seeded;
  const auto cache = std::make_shared<KvCache>(KvType::kF16, 2, std::vector(1, std::pair(1, kMaxHeadSize)));
  cache->number_blocks(3);
  cache->place(1, 1);  // the third block takes the first one's place
  const auto k = buffer(kMaxHeadSize), v = buffer(kMaxHeadSize), q = buffer(kWidth), attended = buffer(kWidth);
  const auto x = buffer(kNarrow), scores = buffer(kExperts), out = buffer(kNarrow);
  const auto biased = [&](int rows, int columns, float factor) {
    std::vector<float> bias = seeded.floats(kExperts * rows);
    for (float& value : bias)
      value = (value - 1) * factor;
    return seeded.matrix("MXFP4", rows, columns, kExperts).with_bias(bias);
  };
  const Matrix table = seeded.matrix("Q8_0", 2 * kVocabulary, kMaxHeadSize);
  const Matrix narrowing = seeded.matrix("Q8_0", kNarrow, kWidth), router = seeded.matrix("F32", kExperts, kNarrow);
  const Matrix to_gates = biased(kGroup, kNarrow, 20), up = biased(kGroup, kNarrow, 20);
  const Matrix down = biased(kNarrow, kGroup, 1);
  const std::vector<float> sinks = seeded.floats(2), scales = seeded.floats(kExperts);
  Program program(
      {embed_part(table, 2, 0, k), embed_part(table, 2, 1, v), join(k, v, q), store_kv(k, v, cache, 0),
       attention(q, cache, 0, 0.1f, 20, attended, sinks), gate(attended, q, Activation::kGelu),
       linear(attended, {{narrowing, x}}), linear(x, {{router, scores}}),
       experts(x, scores, to_gates, up, down, 2, ExpertSoftmax::kOverUsed, out, Activation::kClampedSwish, scales),
       soft_cap(out, 30)},
      instruction_set, kThreads);
  Hash hash;
  for (const auto& [position, count] : {std::pair(0, 60), {60, 9}, {69, 1}}) {
    program.run({{seeded.tokens(count, kVocabulary), position, {0, 1, 2}, count}});
    hash.add(*attended);
    hash.add(*out);
  }
  return hash;
}

// One encoder layer over texts of one token, of part of a block and of more than a span.
Hash encoding(const std::string& instruction_set) {
  constexpr int kHeads = 2;
  constexpr int kHeadSize = 20;
  constexpr int kWidth = kHeads * kHeadSize;
  constexpr int kLongest = kSpanTokens + 5;
  Seeded seeded;
  const auto cache =
      std::make_shared<KvCache>(KvType::kF16, kSpanBlocks + 4, std::vector(1, std::pair(kHeads, kHeadSize)));
  const auto x = buffer(kWidth);
  const auto update = buffer(kWidth);
  std::vector<Op> ops = {embed(seeded.matrix("F16", kVocabulary, kWidth), x)};
  const auto add_and_normalise = [&](Op make_update) {
    const std::vector<float> weight = seeded.floats(kWidth);
    ops.insert(ops.end(), {make_update, add(x, update, 1), layer_norm(x, weight, seeded.floats(kWidth), 1e-12f)});
  };
  add_and_normalise(embed_position(seeded.matrix("F16", kLongest, kWidth), update));
  add_and_normalise(embed_segment(seeded.matrix("F32", 2, kWidth), update));
  ops.push_back(store_kv(x, x, cache, 0));
  add_and_normalise(attention(x, cache, 0, 0.05f, 0, update));
  for (Activation activation : {Activation::kExactGelu, Activation::kTanh, Activation::kSigmoid}) {
    ops.push_back(linear(x, {{seeded.matrix("F16", kWidth, kWidth), update}}));
    add_and_normalise(activate(update, activation));
  }
  ops.insert(ops.end(), {average_texts(x), keep_outputs({x})});

  std::vector<Text> texts;
  for (int count : {1, kLongest, 37})
    texts.emplace_back(seeded.tokens(count, kVocabulary), 9);
  Program(ops, instruction_set, kThreads).encode(texts);
  Hash hash;
  hash.add(*x);
  return hash;
}

}  // namespace
}  // namespace byheart

int main(int argc, char** argv) {
  using namespace byheart;
  if (argc < 2) {
    for (const std::string& name : instruction_sets())
      std::puts(name.c_str());
    return 0;
  }
  for (const WeightType& type : weight_types())
    products(argv[1], type).print(std::string("weights ") + type.name);
  decoding(argv[1], KvType::kF16, 2, 20).print("kv f16");
  decoding(argv[1], KvType::kQ8_0, 1, 64).print("kv q8_0");
  decoding(argv[1], KvType::kQ4_0, 1, 40).print("kv q4_0");
  encoding(argv[1]).print("encoder");
  recurrence(argv[1]).print("recurrent");
  windowed(argv[1]).print("windowed");
  streams(argv[1]).print("streams");
  wide_tiles(argv[1]).print("wide tiles");
  extremes(argv[1]).print("extremes");
}
