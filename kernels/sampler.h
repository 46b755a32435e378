// From a row of logits to a token and its logprobs.
#pragma once

#include <utility>

#include "step.h"

namespace byheart {

// The fields are those of Draw in backends/protocol.py.
struct Draw {
  int row = 0;
  float temperature = 0;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::vector<int> recent, answer;
  std::vector<std::pair<int, float>> bias;
  uint64_t seed = 0;
  int candidate = 0;
  int position = 0;
  std::vector<uint8_t> allowed;  // empty: every token is
  int forced = -1;
  int top_logprobs = -1;  // -1: no logprobs at all
  std::vector<int> rivals, later_rows;
};

struct Sample {
  int token = -1;  // stays -1 where the logits are not finite
  float logprob = 0;
  std::vector<std::pair<int, float>> top;
};

Sample sample(const Kernels&, const float* logits, int count, const Draw&);
std::vector<Sample> sample_rows(Step&, const Buffer& logits, const std::vector<Draw>&);

}  // namespace byheart
