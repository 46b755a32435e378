// A mixture of experts. Rows are grouped by expert, so that each expert's weights are read once.
#include <algorithm>
#include <numeric>

#include "ops.h"
#include "products.h"

namespace byheart {
namespace {

constexpr int kMaxExperts = 1024;

// Writes a row's experts, best first and the lowest on a tie.
void choose(const float* scores, int count, int used, int* chosen) {
  bool taken[kMaxExperts];
  std::fill_n(taken, count, false);
  for (int rank = 0; rank < used; ++rank) {
    int best = -1;
    for (int expert = 0; expert < count; ++expert)
      if (!taken[expert] && (best < 0 || scores[expert] > scores[best]))
        best = expert;
    taken[best] = true;
    chosen[rank] = best;
  }
}

void route(const Kernels& kernels, const float* scores, int count, int used, ExpertSoftmax softmax, int* chosen,
           float* weights) {
  choose(scores, count, used, chosen);
  for (int rank = 0; rank < used; ++rank)
    weights[rank] = scores[chosen[rank]];
  const float highest = weights[0];
  float sum = kernels.exp_sum(weights, used, highest, weights);
  if (softmax == ExpertSoftmax::kOverAll)
    sum = kernels.exp_sum(scores, count, highest, nullptr);
  for (int rank = 0; rank < used; ++rank)
    weights[rank] /= sum;
}

void route_by_sigmoid(const Kernels& kernels, float* scores, const std::vector<float>& bias, int count, int used,
                      ExpertSoftmax softmax, int* chosen, float* weights) {
  kernels.activate(Activation::kSigmoid, scores, count);
  float biased[kMaxExperts];
  std::transform(bias.begin(), bias.end(), scores, biased, std::plus());
  choose(bias.empty() ? scores : biased, count, used, chosen);
  float sum = 1e-6f;
  for (int rank = 0; rank < used; ++rank)
    sum += weights[rank] = scores[chosen[rank]];
  if (softmax == ExpertSoftmax::kSigmoidOverUsed)
    for (int rank = 0; rank < used; ++rank)
      weights[rank] /= sum;
}

}  // namespace

Op experts(BufferPtr in, BufferPtr scores, Matrix gate, Matrix up, Matrix down, int used, ExpertSoftmax softmax,
           BufferPtr out, Activation activation, std::vector<float> scales, std::vector<float> choice_bias) {
  const int count = scores->width;
  require(used > 0 && used <= count && count <= kMaxExperts, "the number of experts is out of range");
  require(gate.experts == count && up.experts == count && down.experts == count && gate.columns == in->width &&
              up.columns == in->width && up.rows == gate.rows && down.columns == gate.rows && down.rows == out->width,
          "the experts' shapes do not match");
  require(scales.empty() || int(scales.size()) == count, "the experts' scales do not match");
  require(choice_bias.empty() || int(choice_bias.size()) == count, "the experts' biases do not match");
  return [=](Step& step) {
    // A slot is one row's visit to one expert. All three: [rows][used].
    const int slot_count = step.size() * used;
    std::vector<int> chosen(slot_count), slots(slot_count);
    std::vector<float> weights(slot_count);
    step.for_each(step.size(), [&](int row) {
      if (softmax == ExpertSoftmax::kSigmoidOverUsed || softmax == ExpertSoftmax::kSigmoid)
        route_by_sigmoid(step.kernels, scores->row(row), choice_bias, count, used, softmax, &chosen[row * used],
                         &weights[row * used]);
      else
        route(step.kernels, scores->row(row), count, used, softmax, &chosen[row * used], &weights[row * used]);
    });
    if (!scales.empty())
      for (int visit = 0; visit < slot_count; ++visit)
        weights[visit] *= scales[chosen[visit]];
    std::vector<int> visits(count), next_slot(count);
    for (int expert : chosen)
      ++visits[expert];
    std::exclusive_scan(visits.begin(), visits.end(), next_slot.begin(), 0);

    const size_t hidden_stride = row_stride(gate.rows);
    const size_t out_stride = out->stride;
    float* hidden = step.expert_hidden.reserve<float>(slot_count * hidden_stride);
    float* outputs = step.expert_outputs.reserve<float>(slot_count * out_stride);
    std::vector<Product> widen, narrow;
    for (int expert = 0; expert < count; ++expert) {
      if (visits[expert] == 0)
        continue;
      widen.push_back({&gate, expert, next_slot[expert], visits[expert], hidden, hidden_stride, &up, activation});
      narrow.push_back({&down, expert, next_slot[expert], visits[expert], outputs, out_stride});
    }
    for (int visit = 0; visit < slot_count; ++visit)
      slots[visit] = next_slot[chosen[visit]]++;
    multiply(step, {in->row(0), size_t(in->stride), step.size(), slots.data(), used}, widen);
    multiply(step, {hidden, hidden_stride, slot_count}, narrow);

    out->resize(step.size());
    step.for_each(step.size(), [&](int row) {
      float* sum = out->row(row);
      std::fill_n(sum, out->width, 0.f);
      for (int visit = row * used; visit < (row + 1) * used; ++visit)
        std::transform(sum, sum + out->width, outputs + slots[visit] * out_stride, sum,
                       [weight = weights[visit]](float total, float value) { return total + value * weight; });
    });
  };
}

}  // namespace byheart
