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
// Deals runs of `size` values to `even` and `odd` in turn.
Op split(BufferPtr in, int size, BufferPtr even, BufferPtr odd);
Op join(BufferPtr first, BufferPtr second, BufferPtr out);
// target *= gates, which are first activated in place. A row may have one gate for all of its values.
Op gate(BufferPtr target, BufferPtr gates, std::optional<Activation>);

// linear.cpp
// Several matrices on one input, which is quantised once.
Op linear(BufferPtr in, std::vector<std::pair<Matrix, BufferPtr>> outputs);
// out = activation(gate * in) * (up * in)
Op gated_linear(BufferPtr in, Matrix gate, Matrix up, Activation, BufferPtr out);

// ../output_head.cpp
// `linear`, and `soft_cap` unless `cap` is 0. They are put off until logits are drawn from `out`, or it is finished.
Op output_head(BufferPtr in, Matrix weights, float cap, BufferPtr out);

// experts.cpp
// Each row takes its `used` best experts, weighed by a softmax over those alone or over all, and then
// each by its own of the `scales`, if there are any.
// The sigmoid kinds weigh by the scores' sigmoids instead, and choose by those plus any `choice_bias`.
enum class ExpertSoftmax { kOverUsed, kOverAll, kSigmoidOverUsed, kSigmoid };
Op experts(BufferPtr in, BufferPtr scores, Matrix gate, Matrix up, Matrix down, int used, ExpertSoftmax, BufferPtr out,
           Activation = Activation::kSilu, std::vector<float> scales = {}, std::vector<float> choice_bias = {});

// rotary.cpp
// out: each row's cosines, then its sines, times `magnitude`.
Op rotary_angles(std::vector<double> frequencies, double magnitude, BufferPtr out);
enum class Pairing { kAdjacent, kHalves };
Op rotate(BufferPtr target, BufferPtr angles, int head_size, Pairing);

// recurrent.cpp
// Each channel is a weighted sum of its latest values. taps: [channel][tap], with the token's own last.
Op convolve(BufferPtr in, Matrix taps, std::optional<Activation>, States, BufferPtr out);
// Each token gets the row of the token before it.
Op delay(BufferPtr in, States, BufferPtr out);
// See delta.h. qkv: all queries, all keys, all values; the value heads take the key heads in rotation. A head's
// decay is exp(decay_scale * softplus(alpha + alpha_bias)), and its rate sigmoid(beta). It spoils its inputs.
Op delta_rule(BufferPtr qkv, BufferPtr alpha, BufferPtr beta, std::vector<float> alpha_bias,
              std::vector<float> decay_scale, int key_size, States, BufferPtr out);
// Copies the rows that no saved state has read, for Program::replay.
Op keep_drafts(BufferPtr in, BufferPtr out);

// attention.cpp
Op store_kv(BufferPtr keys, BufferPtr values, std::shared_ptr<KvCache>, int layer);
// A query sees the positions before its row's end that are less than `window` from its own, or all of
// them if that is 0. `sinks` is empty, or has a score for each head that joins its softmax with no value.
Op attention(BufferPtr queries, std::shared_ptr<KvCache>, int layer, float scale, int window, BufferPtr out,
             std::vector<float> sinks = {});

}  // namespace byheart
