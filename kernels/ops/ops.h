// The operations that architectures are written in. Each checks its shapes when it is made.
#pragma once

#include <optional>
#include <utility>

#include "../kv_cache.h"
#include "../step.h"

namespace byheart {

// rows.cpp
Op embed(Matrix table, BufferPtr out);
// The table has `parts` rows for each token, one after another.
Op embed_part(Matrix table, int parts, int part, BufferPtr out);
Op embed_position(Matrix table, BufferPtr out);
Op embed_segment(Matrix table, BufferPtr out);
// Normalises each run of as many values as `weight` has. `out` may be `in`.
Op rms_norm(BufferPtr in, std::vector<float> weight, float epsilon, BufferPtr out);
Op layer_norm(BufferPtr target, std::vector<float> weight, std::vector<float> bias, float epsilon);
Op activate(BufferPtr target, Activation);
// target = cap * tanh(target / cap)
Op soft_cap(BufferPtr target, float cap);
Op scale(BufferPtr target, float factor);
Op copy(BufferPtr in, BufferPtr out);
Op add(BufferPtr target, BufferPtr addend, float factor);
// Each text's first row becomes the mean of all its rows. Only for Program::encode.
Op average_texts(BufferPtr target);
// From here on, the step and these buffers hold only the rows whose logits are wanted.
Op keep_outputs(std::vector<BufferPtr> buffers);

// columns.cpp
Op join(BufferPtr first, BufferPtr second, BufferPtr out);
// target *= gates, which are first activated in place. A row may have one gate for all of its values.
Op gate(BufferPtr target, BufferPtr gates, std::optional<Activation>);

// linear.cpp
// Several matrices on one input, which is quantised once.
Op linear(BufferPtr in, std::vector<std::pair<Matrix, BufferPtr>> outputs);
// out = activation(gate * in) * (up * in)
Op gated_linear(BufferPtr in, Matrix gate, Matrix up, Activation, BufferPtr out);

// experts.cpp
// Each row takes its `used` best experts, weighed by a softmax over those alone or over all, and then
// each by its own of the `scales`, if there are any.
enum class ExpertSoftmax { kOverUsed, kOverAll };
Op experts(BufferPtr in, BufferPtr scores, Matrix gate, Matrix up, Matrix down, int used, ExpertSoftmax, BufferPtr out,
           Activation = Activation::kSilu, std::vector<float> scales = {});

// rotary.cpp
// out: each row's cosines, then its sines, times `magnitude`.
Op rotary_angles(std::vector<double> frequencies, double magnitude, BufferPtr out);
enum class Pairing { kAdjacent, kHalves };
Op rotate(BufferPtr target, BufferPtr angles, int head_size, Pairing);

// attention.cpp
Op store_kv(BufferPtr keys, BufferPtr values, std::shared_ptr<KvCache>, int layer);
// A query sees the positions before its row's end that are less than `window` from its own, or all of
// them if that is 0. `sinks` is empty, or has a score for each head that joins its softmax with no value.
Op attention(BufferPtr queries, std::shared_ptr<KvCache>, int layer, float scale, int window, BufferPtr out,
             std::vector<float> sinks = {});

}  // namespace byheart
