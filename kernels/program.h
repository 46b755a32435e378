// A model's operations, run in order for a whole step without Python.
#pragma once

#include <string>
#include <tuple>

#include "sampler.h"
#include "step.h"

namespace byheart {

// Some consecutive tokens of one sequence: the tokens, the first one's position, the sequence's KV
// blocks, and for how many of the last tokens logits are wanted.
using Chunk = std::tuple<std::vector<int>, int, std::vector<int>, int>;

// An encoder's input: its tokens, and the position from which they are the second text of a pair.
using Text = std::pair<std::vector<int>, int>;

class Program {
 public:
  Program(std::vector<Op> ops, const std::string& instruction_set, int threads, Placement placement = {});
  // On the threads of another program. The two cannot run at once.
  Program(std::vector<Op> ops, const Program& sibling) : ops_(std::move(ops)), step_(sibling.step_) {}
  // A model with recurrent layers needs a run for each chunk.
  void run(const std::vector<Chunk>& chunks, std::vector<Run> runs = {});
  // For recurrent operations alone, on rows that keep_drafts has kept.
  void replay(std::vector<Run> runs);
  // Each token attends to all of its own text, and the first one's row is the text's output. The
  // texts take the KV cache's blocks in order, as scratch space.
  void encode(const std::vector<Text>& texts);
  // Computes what the output head has put off, so that its buffer can be read.
  void finish_logits();
  std::vector<Sample> sample(const Buffer& logits, const std::vector<Draw>&);
  Step& step() { return *step_; }

 private:
  void run_ops();

  std::vector<Op> ops_;
  std::shared_ptr<Step> step_;
};

}  // namespace byheart
