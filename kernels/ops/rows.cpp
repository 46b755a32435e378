// Operations that take each row as a whole.
#include <algorithm>
#include <cstring>

#include "ops.h"

namespace byheart {
namespace {

Op look_up(Matrix table, int Row::* key, const char* refusal, BufferPtr out, int parts = 1, int part = 0) {
  require(table.columns == out->width, "the embedding's width does not match");
  return [=](Step& step) {
    for (const Row& row : step.rows)
      require(row.*key >= 0 && row.*key < table.rows / parts, refusal);
    out->resize(step.size());
    step.for_each(step.size(), [&](int row) { table.read_row(step.rows[row].*key * parts + part, out->row(row)); });
  };
}

}  // namespace

Op embed(Matrix table, BufferPtr out) { return look_up(table, &Row::token, "a token is outside the vocabulary", out); }
Op embed_part(Matrix table, int parts, int part, BufferPtr out) {
  require(part >= 0 && part < parts, "the table has no such part");
  return look_up(table, &Row::token, "a token is outside the vocabulary", out, parts, part);
}
Op embed_position(Matrix table, BufferPtr out) { return look_up(table, &Row::position, "a text is too long", out); }
Op embed_segment(Matrix table, BufferPtr out) {
  return look_up(table, &Row::segment, "the model knows no second text", out);
}

Op rms_norm(BufferPtr in, std::vector<float> weight, float epsilon, BufferPtr out) {
  const int size = int(weight.size());
  require(size > 0 && in->width % size == 0 && in->width == out->width, "a norm's width does not match");
  return [=](Step& step) {
    out->resize(step.size());
    step.for_each(step.size(), [&](int row) {
      for (int first = 0; first < in->width; first += size)
        step.kernels.rms_norm(in->row(row) + first, weight.data(), size, epsilon, out->row(row) + first);
    });
  };
}

Op layer_norm(BufferPtr target, std::vector<float> weight, std::vector<float> bias, float epsilon) {
  require(int(weight.size()) == target->width && bias.size() == weight.size(), "a norm's width does not match");
  return [=](Step& step) {
    step.for_each(step.size(), [&](int row) {
      step.kernels.layer_norm(target->row(row), weight.data(), bias.data(), target->width, epsilon);
    });
  };
}

Op activate(BufferPtr target, Activation activation) {
  return [=](Step& step) {
    step.for_each(step.size(), [&](int row) { step.kernels.activate(activation, target->row(row), target->width); });
  };
}

Op soft_cap(BufferPtr target, float cap) {
  constexpr int kRun = 4096;  // a row of logits is long enough to share out
  const int runs = round_up(target->width, kRun) / kRun;
  return [=](Step& step) {
    step.for_each(step.size() * runs, [&](int task) {
      const int first = task % runs * kRun;
      const int count = std::min(kRun, target->width - first);
      float* x = target->row(task / runs) + first;
      std::transform(x, x + count, x, [factor = 1 / cap](float value) { return value * factor; });
      step.kernels.activate(Activation::kTanh, x, count);
      std::transform(x, x + count, x, [cap = cap](float value) { return value * cap; });
    });
  };
}

Op scale(BufferPtr target, float factor) {
  return [=](Step& step) {
    step.for_each(step.size(), [&](int row) {
      float* x = target->row(row);
      std::transform(x, x + target->width, x, [factor = factor](float value) { return value * factor; });
    });
  };
}

Op copy(BufferPtr in, BufferPtr out) {
  require(in->width == out->width && in != out, "a copy's widths do not match");
  return [=](Step& step) {
    out->resize(step.size());
    step.for_each(step.size(), [&](int row) { std::copy_n(in->row(row), in->width, out->row(row)); });
  };
}

Op add(BufferPtr target, BufferPtr addend, float factor) {
  require(target->width == addend->width, "a sum's widths do not match");
  return [=](Step& step) {
    step.for_each(step.size(), [&](int row) {
      float* x = target->row(row);
      std::transform(x, x + target->width, addend->row(row), x,
                     [factor = factor](float a, float b) { return a + b * factor; });
    });
  };
}

Op average_texts(BufferPtr target) {
  return [=](Step& step) {
    for (int first = 0; first < step.size(); first += step.rows[first].end) {
      const int count = step.rows[first].end;
      require(step.rows[first].position == 0 && first + count <= step.size(), "the step does not hold whole texts");
      float* sum = target->row(first);
      float* end = sum + target->width;
      for (int row = first + 1; row < first + count; ++row)
        std::transform(sum, end, target->row(row), sum, std::plus());
      std::transform(sum, end, sum, [count](float value) { return value / float(count); });
    }
  };
}

Op keep_outputs(std::vector<BufferPtr> buffers) {
  return [=](Step& step) {
    int kept = 0;
    for (int row = 0; row < step.size(); ++row) {
      if (!step.rows[row].wants_logits)
        continue;
      if (kept != row)
        for (const auto& buffer : buffers)
          std::memcpy(buffer->row(kept), buffer->row(row), buffer->width * sizeof(float));
      step.rows[kept++] = step.rows[row];
    }
    step.rows.resize(kept);
  };
}

}  // namespace byheart
