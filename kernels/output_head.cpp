#include "output_head.h"

#include <algorithm>
#include <numeric>

#include "ops/ops.h"
#include "ops/products.h"

namespace byheart {
namespace {

// Draws take their own panels one by one, but share a pass over all of them.
constexpr int kNarrowShare = 8;

bool allows_panel(const Draw& draw, int panel) {
  const size_t first = std::min(draw.allowed.size(), size_t(panel) * kLanes / 8);
  const size_t end = std::min(draw.allowed.size(), first + kLanes / 8);
  return std::any_of(draw.allowed.begin() + first, draw.allowed.begin() + end, [](uint8_t bits) { return bits; });
}

}  // namespace

Op output_head(BufferPtr in, Matrix weights, float cap, BufferPtr out) {
  return [head = std::make_shared<OutputHead>(in, weights, cap, out)](Step& step) {
    head->start(step.size());
    step.head = head;
  };
}

OutputHead::OutputHead(BufferPtr hidden, Matrix weights, float cap, BufferPtr logits)
    : hidden_(hidden),
      gathered_(std::make_shared<Buffer>(hidden->width)),
      logits_(logits),
      weights_(weights),
      product_(linear(gathered_, {{weights, logits}})),
      cap_(cap != 0 ? soft_cap(logits, cap) : [](Step&) {}) {}

void OutputHead::start(int rows) {
  rows_ = rows;
  whole_.clear();
  logits_->resize(0);
}

std::vector<const float*> OutputHead::logits_for(Step& step, const std::vector<Draw>& draws) {
  std::vector<const float*> found;
  if (!std::ranges::all_of(draws, [&](const Draw& draw) { return std::ranges::binary_search(whole_, draw.row); })) {
    if (std::ranges::all_of(draws, [&](const Draw& draw) { return is_narrow(draw); })) {
      compute_allowed(step, draws);
      for (int row = 0; row < logits_->rows(); ++row)
        found.push_back(logits_->row(row));
      return found;
    }
    std::vector<int> rows;
    for (const Draw& draw : draws) {
      rows.push_back(draw.row);
      rows.insert(rows.end(), draw.later_rows.begin(), draw.later_rows.end());
    }
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    compute_whole(step, std::move(rows));
  }
  for (const Draw& draw : draws)
    found.push_back(logits_->row(int(std::ranges::lower_bound(whole_, draw.row) - whole_.begin())));
  return found;
}

void OutputHead::finish(Step& step) {
  std::vector<int> rows(rows_);
  std::iota(rows.begin(), rows.end(), 0);
  if (rows != whole_)
    compute_whole(step, std::move(rows));
}

// Logprobs are taken before the mask, so they need every logit.
bool OutputHead::is_narrow(const Draw& draw) const {
  if (draw.allowed.empty() || draw.top_logprobs >= 0)
    return false;
  int spare = weights_.panels() / kNarrowShare;
  for (int panel = 0; panel < weights_.panels() && spare >= 0; ++panel)
    spare -= allows_panel(draw, panel);
  return spare >= 0;
}

void OutputHead::gather(Step& step, const std::vector<int>& rows) {
  whole_.clear();
  step.rows.resize(rows.size());
  gathered_->resize(step.size());
  for (int row = 0; row < step.size(); ++row) {
    require(rows[row] >= 0 && rows[row] < rows_, "the step has no such row of logits");
    std::copy_n(hidden_->row(rows[row]), hidden_->width, gathered_->row(row));
  }
}

void OutputHead::compute_whole(Step& step, std::vector<int> rows) {
  gather(step, rows);
  product_(step);
  cap_(step);
  whole_ = std::move(rows);
}

void OutputHead::compute_allowed(Step& step, const std::vector<Draw>& draws) {
  std::vector<int> rows;
  for (const Draw& draw : draws)
    rows.push_back(draw.row);
  gather(step, rows);
  logits_->resize(step.size());

  std::vector<Matrix> parts;  // runs of neighbouring panels
  std::vector<Product> products;
  for (int row = 0; row < step.size(); ++row) {
    std::fill_n(logits_->row(row), logits_->width, 0.0f);
    for (int first = 0, end = 0; first < weights_.panels(); first = ++end) {
      while (end < weights_.panels() && allows_panel(draws[row], end))
        ++end;
      if (end == first)
        continue;
      parts.push_back(weights_.slice(first * kLanes, std::min(end * kLanes, weights_.rows) - first * kLanes));
      products.push_back({nullptr, 0, row, 1, logits_->row(0) + first * kLanes, size_t(logits_->stride)});
    }
  }
  for (size_t part = 0; part < parts.size(); ++part)
    products[part].weights = &parts[part];
  if (!products.empty())
    multiply(step, {gathered_->row(0), size_t(gathered_->stride), step.size()}, products);
  cap_(step);
}

}  // namespace byheart
