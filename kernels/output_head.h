// The output head runs when tokens are drawn, and not with the layers, since only the draws say which logits are read.
#pragma once

#include "sampler.h"

namespace byheart {

class OutputHead {
 public:
  OutputHead(BufferPtr hidden, Matrix weights, float cap, BufferPtr logits);

  bool writes(const Buffer& buffer) const { return &buffer == logits_.get(); }
  // A step has left so many hidden rows.
  void start(int rows);
  // Each draw's row of logits. Under a narrow grammar, only those of the tokens that it allows are right.
  std::vector<const float*> logits_for(Step&, const std::vector<Draw>&);
  // All of the step's logits, in the order of its rows.
  void finish(Step&);

 private:
  bool is_narrow(const Draw&) const;
  void gather(Step&, const std::vector<int>& rows);
  void compute_whole(Step&, std::vector<int> rows);
  void compute_allowed(Step&, const std::vector<Draw>&);

  BufferPtr hidden_, gathered_, logits_;
  Matrix weights_;
  Op product_, cap_;
  int rows_ = 0;
  std::vector<int> whole_;  // the step's rows that `logits_` holds, in order
};

}  // namespace byheart
