// Sampling is Gumbel-max: the token with the highest logit / temperature + noise. The noise is a hash
// of (seed, candidate, position, token), so a draw depends on nothing that was drawn before it.
#include "sampler.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>
#include <set>

#include "output_head.h"
#include "scalar_math.h"

namespace byheart {
namespace {

using Scored = std::pair<int, float>;  // token, logit

bool ranks_before(const Scored& a, const Scored& b) {
  return a.second > b.second || (a.second == b.second && a.first < b.first);
}

// SplitMix64's step.
uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

std::vector<Scored> at_least(const float* logits, int count, float floor) {
  std::vector<Scored> kept;
  for (int token = 0; token < count; ++token)
    if (logits[token] >= floor)
      kept.emplace_back(token, logits[token]);
  return kept;
}

// The `most` highest, in order. Most runs of tokens are passed over after one look at their maximum.
std::vector<Scored> highest(const Kernels& kernels, const float* logits, int count, size_t most) {
  constexpr int kRun = 128;
  std::vector<Scored> heap;  // the worst on top
  for (int first = 0; first < count && most > 0; first += kRun) {
    const int end = std::min(count, first + kRun);
    if (heap.size() == most && kernels.max(logits + first, end - first) <= heap.front().second)
      continue;
    for (int token = first; token < end; ++token) {
      if (!(logits[token] > (heap.size() == most ? heap.front().second : -INFINITY)))
        continue;
      if (heap.size() == most) {
        std::pop_heap(heap.begin(), heap.end(), ranks_before);
        heap.pop_back();
      }
      heap.emplace_back(token, logits[token]);
      std::push_heap(heap.begin(), heap.end(), ranks_before);
    }
  }
  std::sort_heap(heap.begin(), heap.end(), ranks_before);
  return heap;
}

std::vector<float> adjust(const float* logits, int count, const Draw& draw) {
  std::vector<float> adjusted(logits, logits + count);
  for (const auto& [token, bias] : draw.bias)
    adjusted[token] += bias;
  for (int token : std::set<int>(draw.recent.begin(), draw.recent.end()))
    adjusted[token] =
        adjusted[token] > 0 ? adjusted[token] / draw.repeat_penalty : adjusted[token] * draw.repeat_penalty;
  std::map<int, int> uses;
  for (int token : draw.answer)
    ++uses[token];
  for (const auto& [token, times] : uses)
    adjusted[token] -= float(times) * draw.frequency_penalty + draw.presence_penalty;
  if (!draw.allowed.empty())
    for (int first = 0; first < count; first += 8) {
      const uint8_t bits = size_t(first / 8) < draw.allowed.size() ? draw.allowed[first / 8] : 0;
      if (bits == 0xff)
        continue;
      for (int token = first; token < std::min(count, first + 8); ++token)
        adjusted[token] = bits >> (token - first) & 1 ? adjusted[token] : -INFINITY;
    }
  return adjusted;
}

// The tokens that top-k, top-p and min-p leave.
std::vector<Scored> shortlist(const Kernels& kernels, const float* logits, int count, float best, const Draw& draw) {
  const bool by_rank = draw.top_k > 0 && draw.top_k < count;
  const bool by_mass = draw.top_p < 1;
  float floor = draw.min_p > 0 ? best + float(logarithm(draw.min_p)) : -FLT_MAX;
  // Tokens below this hold less than 1 - top_p together, so they need no sorting.
  if (by_mass && !by_rank)
    floor = std::max(floor, best + float(logarithm((1.0 - draw.top_p) / count)));
  std::vector<Scored> kept = by_rank ? highest(kernels, logits, count, draw.top_k) : at_least(logits, count, floor);
  if (by_mass) {
    if (!by_rank)
      std::sort(kept.begin(), kept.end(), ranks_before);
    std::vector<float> masses;
    for (const auto& entry : kept)
      masses.push_back(entry.second);
    float total = kernels.exp_sum(masses.data(), int(masses.size()), best, masses.data());
    if (!by_rank)
      total = kernels.exp_sum(logits, count, best, nullptr);
    size_t size = 1;
    for (double mass = masses[0]; size < kept.size() && mass < double(draw.top_p) * total; ++size)
      mass += masses[size];
    kept.resize(size);
  }
  std::erase_if(kept, [&](const Scored& entry) { return entry.second < floor; });
  return kept;
}

int add_noise_and_pick(const std::vector<Scored>& tokens, float best, const Draw& draw) {
  const uint64_t key = mix(mix(mix(draw.seed) + draw.candidate) + draw.position);
  int winner = -1;
  double winning = -INFINITY;
  for (const auto& [token, logit] : tokens) {
    const uint64_t bits = mix(key + mix(token)) >> 12;
    const double scaled = (double(logit) - best) / draw.temperature;
    // With n leading ones in `bits` the noise is below (n + 2) ln 2, which spares most tokens two logarithms.
    if (scaled + 0.7 * (std::countl_one(bits << 12) + 2) < winning)
      continue;
    const double score = scaled - logarithm(-logarithm((double(bits) + 0.5) * 0x1p-52));
    if (score > winning || (score == winning && token < winner)) {
      winner = token;
      winning = score;
    }
  }
  return winner;
}

std::vector<const float*> logits_for(Step& step, const Buffer& logits, const std::vector<Draw>& draws) {
  if (step.head && step.head->writes(logits))
    return step.head->logits_for(step, draws);
  std::vector<const float*> rows;
  for (const Draw& draw : draws) {
    require(draw.row >= 0 && draw.row < logits.rows(), "the step has no such row of logits");
    rows.push_back(logits.row(draw.row));
  }
  return rows;
}

}  // namespace

Sample sample(const Kernels& kernels, const float* logits, int count, const Draw& draw) {
  std::vector<float> adjusted;
  if (!draw.bias.empty() || !draw.recent.empty() || !draw.answer.empty() || !draw.allowed.empty())
    adjusted = adjust(logits, count, draw);
  const float* scores = adjusted.empty() ? logits : adjusted.data();
  const std::vector<Scored> first = highest(kernels, scores, count, 1);
  Sample result;
  if (first.empty() || !std::isfinite(first[0].second))
    return result;
  const auto [greedy, best] = first[0];
  if (draw.forced >= 0)
    result.token = draw.forced;
  else
    result.token =
        draw.temperature > 0 ? add_noise_and_pick(shortlist(kernels, scores, count, best, draw), best, draw) : greedy;
  if (draw.top_logprobs < 0)
    return result;

  const float shift = adjusted.empty() ? best : kernels.max(logits, count);
  const float log_sum = float(logarithm(kernels.exp_sum(logits, count, shift, nullptr)));
  result.logprob = logits[result.token] - shift - log_sum;
  result.top = highest(kernels, logits, count, draw.top_logprobs);
  for (int token : draw.rivals)
    result.top.emplace_back(token, logits[token]);
  for (auto& entry : result.top)
    entry.second = entry.second - shift - log_sum;
  return result;
}

std::vector<Sample> sample_rows(Step& step, const Buffer& logits, const std::vector<Draw>& draws) {
  const auto check = [&](int token) {
    require(token >= 0 && token < logits.width, "a token is outside the vocabulary");
  };
  for (const Draw& draw : draws) {
    if (draw.forced >= 0)
      check(draw.forced);
    for (int token : draw.recent)
      check(token);
    for (int token : draw.answer)
      check(token);
    for (int token : draw.rivals)
      check(token);
    for (const auto& entry : draw.bias)
      check(entry.first);
  }
  const std::vector<const float*> rows = logits_for(step, logits, draws);
  std::vector<Sample> samples(draws.size());
  step.pool.run(int(draws.size()), [&](int begin, int end, int) {
    for (int i = begin; i < end; ++i)
      samples[i] = sample(step.kernels, rows[i], logits.width, draws[i]);
  });
  return samples;
}

}  // namespace byheart
