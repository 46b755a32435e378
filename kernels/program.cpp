#include "program.h"

#include "dispatch.h"
#include "output_head.h"
#include "turns.h"

namespace byheart {

Program::Program(std::vector<Op> ops, const std::string& instruction_set, int threads, Placement placement)
    : ops_(std::move(ops)),
      step_(std::make_shared<Step>(kernels_for(instruction_set), threads, std::move(placement))) {}

void Program::run(const std::vector<Chunk>& chunks, std::vector<Run> runs) {
  step_->runs = std::move(runs);
  step_->rows.clear();
  for (const auto& [tokens, start, blocks, outputs] : chunks) {
    const int count = int(tokens.size());
    require(start >= 0 && start + tokens.size() <= blocks.size() * kBlockTokens, "a chunk runs past its KV blocks");
    for (int i = 0; i < count; ++i)
      step_->rows.push_back({tokens[i], start + i, start + i + 1, 0, &blocks, i >= count - outputs});
  }
  run_ops();
}

void Program::replay(std::vector<Run> runs) {
  step_->rows.assign(runs.empty() ? 0 : runs.back().first_row + runs.back().count, {});
  step_->runs = std::move(runs);
  run_ops();
}

void Program::encode(const std::vector<Text>& texts) {
  std::vector<std::vector<int>> tables;
  tables.reserve(texts.size());  // rows point into it
  int next_block = 0;
  step_->rows.clear();
  for (const auto& [tokens, second] : texts) {
    const int count = int(tokens.size());
    require(count > 0, "a text has no tokens");
    std::vector<int>& blocks = tables.emplace_back(round_up(count, kBlockTokens) / kBlockTokens);
    for (int& block : blocks)
      block = next_block++;
    for (int i = 0; i < count; ++i)
      step_->rows.push_back({tokens[i], i, count, i >= second, &blocks, i == 0});
  }
  run_ops();
}

void Program::finish_logits() {
  const Turn turn(step_->pool);
  if (step_->head)
    step_->head->finish(*step_);
}

std::vector<Sample> Program::sample(const Buffer& logits, const std::vector<Draw>& draws) {
  const Turn turn(step_->pool);
  return sample_rows(*step_, logits, draws);
}

void Program::run_ops() {
  Turn turn(step_->pool);
  for (const Op& op : ops_) {
    op(*step_);
    turn.offer();
  }
}

}  // namespace byheart
