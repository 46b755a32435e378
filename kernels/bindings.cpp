// The module byheart.backends.native._core. Its types are repeated in _core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "ceilings.h"
#include "dispatch.h"
#include "ops/ops.h"
#include "program.h"
#include "sampler.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace byheart;

namespace {

using Bytes = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T> nb::ndarray<nb::numpy, T> new_array(std::initializer_list<size_t> shape) {
  size_t count = 1;
  for (size_t extent : shape)
    count *= extent;
  T* data = new T[count];
  return {data, shape, nb::capsule(data, [](void* owned) noexcept { delete[] static_cast<T*>(owned); })};
}

size_t packed_bytes(const std::string& type, int rows, int columns) {
  return size_t(round_up(rows, kLanes) / kLanes) * weight_type(type).panel_bytes(columns);
}

auto repack_rows(const std::string& name, Bytes source, int rows, int columns) {
  const WeightType& type = weight_type(name);
  require(rows > 0 && source.size() == size_t(rows) * (columns / type.block_columns) * type.source_bytes,
          "a tensor's bytes do not match its shape");
  auto packed = new_array<uint8_t>({packed_bytes(name, rows, columns)});
  {
    nb::gil_scoped_release release;
    repack(type, source.data(), rows, columns, packed.data());
  }
  return packed;
}

Draw to_draw(nb::handle draw) {
  Draw out;
  const auto read = [&]<class T>(const char* name, T& field) { field = nb::cast<T>(draw.attr(name)); };
  read("row", out.row);
  read("temperature", out.temperature);
  read("top_k", out.top_k);
  read("top_p", out.top_p);
  read("min_p", out.min_p);
  read("repeat_penalty", out.repeat_penalty);
  read("presence_penalty", out.presence_penalty);
  read("frequency_penalty", out.frequency_penalty);
  read("recent", out.recent);
  read("answer", out.answer);
  read("bias", out.bias);
  read("seed", out.seed);
  read("candidate", out.candidate);
  read("position", out.position);
  read("rivals", out.rivals);
  read("later_rows", out.later_rows);
  if (!draw.attr("forced").is_none())
    read("forced", out.forced);
  if (!draw.attr("allowed").is_none()) {
    const auto allowed = nb::cast<nb::bytes>(draw.attr("allowed"));
    out.allowed.assign(allowed.c_str(), allowed.c_str() + allowed.size());
  }
  if (!draw.attr("top_logprobs").is_none())
    read("top_logprobs", out.top_logprobs);
  return out;
}

auto sample_draws(Program& program, const Buffer& logits, nb::sequence wanted) {
  std::vector<Draw> draws;
  for (nb::handle draw : wanted)
    draws.push_back(to_draw(draw));
  nb::gil_scoped_release release;
  std::vector<std::tuple<int, float, decltype(Sample::top)>> results;
  for (Sample& sample : program.sample(logits, draws))
    results.emplace_back(sample.token, sample.logprob, std::move(sample.top));
  return results;
}

auto read_buffer(const Buffer& buffer) {
  auto values = new_array<float>({size_t(buffer.rows()), size_t(buffer.width)});
  for (int row = 0; row < buffer.rows(); ++row)
    std::copy_n(buffer.row(row), buffer.width, values.data() + size_t(row) * buffer.width);
  return values;
}

void write_buffer(Buffer& buffer, nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu> values) {
  require(values.shape(1) == size_t(buffer.width), "the rows' width does not match");
  buffer.resize(int(values.shape(0)));
  for (int row = 0; row < buffer.rows(); ++row)
    std::copy_n(&values(row, 0), buffer.width, buffer.row(row));
}

void bind_weights(nb::module_& m) {
  std::vector<std::string> names;
  for (const auto& type : weight_types())
    names.push_back(type.name);
  m.attr("WEIGHT_TYPES") = names;
  m.attr("PANEL_ROWS") = kLanes;
  m.def("packed_bytes", packed_bytes);
  m.def("repack", repack_rows);
  nb::class_<Matrix>(m, "Matrix")
      .def("__init__",
           [](Matrix* self, const std::string& type, Bytes data, int experts, int rows, int columns) {
             new (self) Matrix(weight_type(type), {std::make_shared<Bytes>(data), data.data()}, data.size(), experts,
                               rows, columns);
           })
      .def_ro("rows", &Matrix::rows)
      .def("with_bias", &Matrix::with_bias)
      .def("slice", &Matrix::slice)
      .def("read_row", [](const Matrix& matrix, int row) {
        auto values = new_array<float>({size_t(matrix.columns)});
        matrix.read_row(row, values.data());
        return values;
      });
}

void bind_kv(nb::module_& m) {
  m.attr("BLOCK_TOKENS") = kBlockTokens;
  m.attr("MAX_HEAD_SIZE") = kMaxHeadSize;
  nb::enum_<KvType>(m, "KvType").value("f16", KvType::kF16).value("q8_0", KvType::kQ8_0).value("q4_0", KvType::kQ4_0);
  m.def("kv_head_bytes", [](KvType type, int head_size) { return head_layout(type, head_size).bytes(); });
  nb::class_<KvCache>(m, "KvCache")
      .def(nb::init<KvType, int, std::vector<KvCache::LayerShape>>())
      .def_prop_ro("block_bytes", &KvCache::block_bytes)
      .def("number_blocks", &KvCache::number_blocks)
      .def("place", &KvCache::place)
      .def("copy_block", &KvCache::copy_block, WithoutGil())
      .def("export_block",
           [](const KvCache& cache, int block, int tokens) {
             auto bytes = new_array<uint8_t>({cache.block_bytes()});
             cache.export_block(block, tokens, bytes.data());
             return bytes;
           })
      .def("import_block", [](KvCache& cache, int block, Bytes bytes) {
        require(bytes.size() == cache.block_bytes(), "the bytes are not one KV block");
        cache.import_block(block, bytes.data());
      });
}

void bind_states(nb::module_& m) {
  using Floats = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;
  m.attr("STRIP_COLUMNS") = kStripColumns;
  m.attr("MAX_KEY_SIZE") = kMaxKeySize;
  nb::class_<States>(m, "States").def("__init__", [](States* self, Floats slots) {
    require(slots.stride(1) == 1, "a state's floats must be adjacent");
    new (self) States{{std::make_shared<Floats>(slots), slots.data()},
                      int(slots.shape(0)),
                      int(slots.shape(1)),
                      size_t(slots.stride(0))};
  });
  nb::class_<Run>(m, "Run").def(nb::init<int, int, int, decltype(Run::saves)>());
}

void bind_ops(nb::module_& m) {
  nb::class_<Op>(m, "Op");
  nb::class_<Buffer>(m, "Buffer")
      .def(nb::init<int>())
      .def_ro("width", &Buffer::width)
      .def("read", read_buffer)
      .def("write", write_buffer);
  nb::enum_<Activation>(m, "Activation")
      .value("SILU", Activation::kSilu)
      .value("GELU", Activation::kGelu)
      .value("EXACT_GELU", Activation::kExactGelu)
      .value("TANH", Activation::kTanh)
      .value("SIGMOID", Activation::kSigmoid)
      .value("CLAMPED_SWISH", Activation::kClampedSwish);
  nb::enum_<ExpertSoftmax>(m, "ExpertSoftmax")
      .value("OVER_USED", ExpertSoftmax::kOverUsed)
      .value("OVER_ALL", ExpertSoftmax::kOverAll)
      .value("SIGMOID_OVER_USED", ExpertSoftmax::kSigmoidOverUsed)
      .value("SIGMOID", ExpertSoftmax::kSigmoid);
  nb::enum_<Pairing>(m, "Pairing").value("ADJACENT", Pairing::kAdjacent).value("HALVES", Pairing::kHalves);

  // An Operation in operations.py gives one of these names, and its arguments by keyword.
  m.def("embed", embed, "table"_a, "out"_a);
  m.def("embed_part", embed_part, "table"_a, "parts"_a, "part"_a, "out"_a);
  m.def("embed_position", embed_position, "table"_a, "out"_a);
  m.def("embed_segment", embed_segment, "table"_a, "out"_a);
  m.def("rms_norm", rms_norm, "x"_a, "weight"_a, "epsilon"_a, "out"_a);
  m.def("layer_norm", layer_norm, "target"_a, "weight"_a, "bias"_a, "epsilon"_a);
  m.def("activate", activate, "target"_a, "activation"_a);
  m.def("scale", scale, "target"_a, "factor"_a);
  m.def("copy", byheart::copy, "x"_a, "out"_a);
  m.def("add", add, "target"_a, "addend"_a, "factor"_a);
  m.def("average_texts", average_texts, "target"_a);
  m.def("keep_outputs", keep_outputs, "buffers"_a);
  m.def("split", split, "x"_a, "size"_a, "even"_a, "odd"_a);
  m.def("join", join, "first"_a, "second"_a, "out"_a);
  m.def("gate", gate, "target"_a, "gates"_a, "activation"_a.none());
  m.def("linear", linear, "x"_a, "outputs"_a);
  m.def("gated_linear", gated_linear, "x"_a, "gate"_a, "up"_a, "activation"_a, "out"_a);
  m.def("output_head", output_head, "x"_a, "weights"_a, "cap"_a, "out"_a);
  m.def("experts", experts, "x"_a, "scores"_a, "gate"_a, "up"_a, "down"_a, "used"_a, "softmax"_a, "out"_a,
        "activation"_a = Activation::kSilu, "scales"_a = std::vector<float>(), "choice_bias"_a = std::vector<float>());
  m.def("rotary_angles", rotary_angles, "frequencies"_a, "magnitude"_a, "out"_a);
  m.def("rotate", byheart::rotate, "target"_a, "angles"_a, "head_size"_a, "pairing"_a);
  m.def("convolve", convolve, "x"_a, "taps"_a, "activation"_a.none(), "states"_a, "out"_a);
  m.def("delay", delay, "x"_a, "states"_a, "out"_a);
  m.def("delta_rule", delta_rule, "qkv"_a, "alpha"_a, "beta"_a, "alpha_bias"_a, "decay_scale"_a, "key_size"_a,
        "states"_a, "out"_a);
  m.def("keep_drafts", keep_drafts, "x"_a, "out"_a);
  m.def("store_kv", store_kv, "keys"_a, "values"_a, "cache"_a, "layer"_a);
  m.def("attention", attention, "queries"_a, "cache"_a, "layer"_a, "scale"_a, "window"_a, "out"_a,
        "sinks"_a = std::vector<float>());
}

}  // namespace

NB_MODULE(_core, m) {
  nb::set_leak_warnings(false);  // a model that is still open at exit is no fault
  m.attr("NUMERICS_VERSION") = kNumericsVersion;
  m.def("instruction_sets", instruction_sets);
  bind_weights(m);
  bind_kv(m);
  bind_states(m);
  bind_ops(m);
  m.def("measure_bandwidth", measure_bandwidth, WithoutGil());
  m.def("measure_products", measure_products, WithoutGil());
  nb::class_<Placement>(m, "ThreadPlacement").def(nb::init<std::vector<int>, std::vector<int>, bool>());
  nb::class_<Program>(m, "Program")
      .def(nb::init<std::vector<Op>, const std::string&, int, Placement>())
      .def(nb::init<std::vector<Op>, const std::string&, int>())
      .def(nb::init<std::vector<Op>, const Program&>())
      .def_prop_rw(
          "tile_tokens", [](Program& program) { return program.step().tile_tokens; },
          [](Program& program, int tokens) { program.step().tile_tokens = tokens; })
      .def("run", &Program::run, "chunks"_a, "runs"_a = nb::tuple(), WithoutGil())
      .def("replay", &Program::replay, WithoutGil())
      .def("encode", &Program::encode, WithoutGil())
      .def("finish_logits", &Program::finish_logits, WithoutGil())
      .def("sample", sample_draws);
}
