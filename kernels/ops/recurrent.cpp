// Operations that carry a state from each token to the next. The step's runs say which slots hold it.
#include <algorithm>
#include <cmath>

#include "../scalar_math.h"
#include "ops.h"

namespace byheart {
namespace {

constexpr int kSlabChannels = 1024;
constexpr float kUnitEpsilon = 1e-6f;  // in the length of a query or key

void check_runs(const Step& step, const States& states, const Buffer& in) {
  require(step.size() == 0 || !step.runs.empty(), "the step has no recurrent states");
  const auto check_slot = [&](int slot) { require(slot >= 0 && slot < states.slots, "there is no such state"); };
  for (const Run& run : step.runs) {
    require(run.first_row >= 0 && run.first_row + run.count <= std::min(step.size(), in.rows()),
            "a run is outside the step");
    check_slot(run.source);
    int before = 0;
    for (const auto& [tokens, slot] : run.saves) {
      require(tokens > before && tokens <= run.count, "a run's saves are out of order");
      check_slot(slot);
      before = tokens;
    }
  }
}

// log(1 + e^x)
double softplus(const Kernels& kernels, float x) {
  const float below_zero = -std::abs(x);
  return std::max(x, 0.f) + logarithm(1 + double(kernels.exp_sum(&below_zero, 1, 0, nullptr)));
}

}  // namespace

Op convolve(BufferPtr in, Matrix taps, std::optional<Activation> activation, States states, BufferPtr out) {
  const int width = in->width;
  const int past = taps.columns - 1;
  require(taps.rows == width && out->width == width && in != out && states.size >= past * width,
          "a convolution's shape does not match");
  std::vector<float> weights(size_t(taps.columns) * width), row(taps.columns);  // [tap][channel]
  for (int channel = 0; channel < width; ++channel) {
    taps.read_row(channel, row.data());
    for (int tap = 0; tap <= past; ++tap)
      weights[size_t(tap) * width + channel] = row[tap];
  }
  const std::vector<float> bias = taps.bias.empty() ? std::vector<float>(width) : taps.bias;
  const int slabs = round_up(width, kSlabChannels) / kSlabChannels;
  return [=](Step& step) {
    check_runs(step, states, *in);
    out->resize(step.size());
    step.for_each(int(step.runs.size()) * slabs, [&](int task) {
      const Run& run = step.runs[task / slabs];
      const int first = task % slabs * kSlabChannels;
      const int count = std::min(kSlabChannels, width - first);
      // The state is the input of the last `past` tokens, the oldest first.
      const auto input = [&](int token) -> const float* {
        return first + (token < 0 ? states.slot(run.source) + (past + token) * width : in->row(run.first_row + token));
      };
      std::vector<const float*> inputs;
      for (int token = -past; token < run.count; ++token)
        inputs.push_back(input(token));
      for (int token = 0; token < run.count; ++token) {
        float* sum = out->row(run.first_row + token) + first;
        step.kernels.convolve(&inputs[token], &weights[first], width, past + 1, &bias[first], count, sum);
        if (activation)
          step.kernels.activate(*activation, sum, count);
      }
      for (const auto& [tokens, slot] : run.saves)
        for (int kept = 0; kept < past; ++kept)
          std::copy_n(inputs[tokens + kept], count, states.slot(slot) + kept * width + first);
    });
  };
}

Op delay(BufferPtr in, States states, BufferPtr out) {
  require(out->width == in->width && in != out && states.size >= in->width, "a delay's width does not match");
  return [=](Step& step) {
    check_runs(step, states, *in);
    out->resize(step.size());
    step.for_each(int(step.runs.size()), [&](int index) {
      const Run& run = step.runs[index];
      for (int row = run.first_row; row < run.first_row + run.count; ++row)
        std::copy_n(row == run.first_row ? states.slot(run.source) : in->row(row - 1), in->width, out->row(row));
      for (const auto& [tokens, slot] : run.saves)
        std::copy_n(in->row(run.first_row + tokens - 1), in->width, states.slot(slot));
    });
  };
}

Op delta_rule(BufferPtr qkv, BufferPtr alpha, BufferPtr beta, std::vector<float> alpha_bias,
              std::vector<float> decay_scale, int key_size, States states, BufferPtr out) {
  const int heads = alpha->width;
  const int key_width = (qkv->width - out->width) / 2;
  require(heads > 0 && beta->width == heads && int(alpha_bias.size()) == heads && int(decay_scale.size()) == heads &&
              out->width % heads == 0 && key_size > 0 && key_size <= kMaxKeySize && key_width > 0 &&
              key_width % key_size == 0 && 2 * key_width + out->width == qkv->width,
          "the delta rule's shapes do not match");
  const int value_size = out->width / heads;
  const int strips = round_up(value_size, kStripColumns) / kStripColumns;
  const int strip_size = key_size * kStripColumns;
  require(states.size >= heads * strips * strip_size, "the delta rule's state is too small");
  // With these weights an RMS norm gives a key the length 1, and a query 1 / sqrt(key_size).
  const std::vector<float> query_norm(key_size, 1 / float(key_size)),
      key_norm(key_size, 1 / std::sqrt(float(key_size)));

  // The rows of `alpha` become decays, and those of `beta` rates.
  const auto prepare = [=](const Kernels& kernels, int row) {
    for (int at = 0; at < 2 * key_width; at += key_size) {
      float* head = qkv->row(row) + at;
      const float* norm = at < key_width ? query_norm.data() : key_norm.data();
      kernels.rms_norm(head, norm, key_size, kUnitEpsilon / float(key_size), head);
    }
    float* decays = alpha->row(row);
    for (int head = 0; head < heads; ++head)
      decays[head] = float(decay_scale[head] * softplus(kernels, decays[head] + alpha_bias[head]));
    kernels.exp_sum(decays, heads, 0, decays);
    kernels.activate(Activation::kSigmoid, beta->row(row), heads);
  };
  // Takes one strip through `count` rows.
  const auto advance = [=](const Kernels& kernels, int strip, int row, int count, const float* before, float* after) {
    const int head = strip / strips;
    const int column = strip % strips * kStripColumns;
    const float* query = qkv->row(row) + head * key_size % key_width;
    const int value = head * value_size + column;
    kernels.delta_rule({query, query + key_width, qkv->row(row) + 2 * key_width + value, alpha->row(row) + head,
                        beta->row(row) + head, out->row(row) + value, size_t(qkv->stride), size_t(alpha->stride),
                        size_t(out->stride), count, key_size, std::min(kStripColumns, value_size - column)},
                       before, after);
  };

  return [=](Step& step) {
    for (const BufferPtr& in : {qkv, alpha, beta})
      check_runs(step, states, *in);
    out->resize(step.size());
    std::vector<int> rows;
    for (const Run& run : step.runs)
      for (int token = 0; token < run.count; ++token)
        rows.push_back(run.first_row + token);
    step.for_each(int(rows.size()), [&](int index) { prepare(step.kernels, rows[index]); });
    // Runs differ in length, so each thread's share has some strips of each.
    const int runs = int(step.runs.size());
    step.for_each(heads * strips * runs, [&](int task) {
      const Run& run = step.runs[task % runs];
      const int strip = task / runs;
      const float* state = states.slot(run.source) + strip * strip_size;
      int done = 0;
      for (const auto& [tokens, slot] : run.saves) {
        float* saved = states.slot(slot) + strip * strip_size;
        advance(step.kernels, strip, run.first_row + done, tokens - done, state, saved);
        state = saved;
        done = tokens;
      }
      alignas(64) float unsaved[kMaxKeySize * kStripColumns];
      if (done < run.count)
        advance(step.kernels, strip, run.first_row + done, run.count - done, state, unsaved);
    });
  };
}

Op keep_drafts(BufferPtr in, BufferPtr out) {
  require(in->width == out->width && in != out, "the drafts' width does not match");
  return [=](Step& step) {
    std::vector<int> rows;
    for (const Run& run : step.runs)
      for (int token = run.saves.empty() ? 0 : run.saves.back().first; token < run.count; ++token)
        rows.push_back(run.first_row + token);
    out->resize(int(rows.size()));
    for (int index = 0; index < out->rows(); ++index)
      std::copy_n(in->row(rows[index]), in->width, out->row(index));
  };
}

}  // namespace byheart
