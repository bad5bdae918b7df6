#include "pipeline/jobs/panels.h"

#include <gtest/gtest.h>

#include <random>

#include "pipeline/run.h"
#include "tests/support/scratch.h"
#include "tests/support/view_values.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

// Fills the tensors with numbers from `least` to 1.
Path write_noise(const Scratch& scratch, const std::string& name, const Metadata& metadata,
                 std::vector<io::GgufTensor> tensors, float least) {
  std::mt19937 random(3);
  std::string data;
  for (io::GgufTensor& tensor : tensors) {
    std::vector<float> values(element_count(tensor.shape));
    for (float& value : values) value = std::uniform_real_distribution<float>(least, 1)(random);
    tensor.offset = data.size();
    data += weight("", tensor.shape, values, tensor.type == TensorType::BF16 ? io::Dtype::BF16 : io::Dtype::F32).bytes;
    data.resize(round_up(data.size(), io::kGgufAlignment));
  }
  return scratch.write(name, io::encode_gguf_header(metadata, tensors) + data);
}

// The second tensor's last panel is narrower, and both end with a short strip or tile.
pipeline::Request ladder_with_importance(const Scratch& scratch) {
  Metadata model;
  model.set("general.architecture", "qwen2moe");
  model.set("qwen2moe.block_count", uint32_t{1});
  model.set("qwen2moe.expert_count", uint32_t{2});
  const std::string up = "blk.0.ffn_up_exps.weight";
  const std::string down = "blk.0.ffn_down_exps.weight";
  pipeline::Request request = {
      write_noise(scratch, "source.gguf", model,
                  {{up, {2, 270, 512}, TensorType::BF16}, {down, {2, 70, 544}, TensorType::BF16}}, -1),
      scratch / "{type}.gguf",
      {"q4_k_s", "q4_k_m", "iq4_xs", "bf16", "f16"}};
  Metadata keys;
  keys.set("general.type", "imatrix");
  keys.set("imatrix.datasets", std::vector<std::string>{"noise"});
  keys.set("imatrix.chunk_count", uint32_t{1});
  keys.set("imatrix.chunk_size", uint32_t{512});
  const auto floats = [](const std::string& name, uint64_t length) {
    return io::GgufTensor{name, {2, length}, TensorType::F32};
  };
  request.imatrix.emplace().path = write_noise(scratch, "imatrix.gguf", keys,
                                               {floats(up + ".in_sum2", 512), floats(up + ".counts", 1),
                                                floats(down + ".in_sum2", 544), floats(down + ".counts", 1)},
                                               0.6F);
  return request;
}

// The bytes of each tensor in each file, once `change` has had its view.
std::vector<std::string> convert_changed(const std::function<View(const View&)>& change, bool in_panels) {
  const Scratch scratch;
  pipeline::Plan plan = pipeline::make_plan(ladder_with_importance(scratch));
  for (pipeline::PlannedTensor& tensor : plan.tensors) {
    EXPECT_TRUE(tensor.has_importance);
    tensor.view = change(tensor.view);
    const View* view = &tensor.view;
    EXPECT_EQ(pipeline::reads_in_panels(pipeline::cut_jobs({&view, 1}).at(0).at(0)), in_panels);
  }
  pipeline::run_plan(plan, {});
  std::vector<std::string> results;
  for (const pipeline::PlannedTensor& tensor : plan.tensors) {
    for (const pipeline::Placement& placement : tensor.placements) {
      const uint64_t size = byte_size(placement.type, element_count(tensor.view.shape()));
      results.push_back(contents(plan.files[placement.file].path).substr(placement.offset, size));
    }
  }
  return results;
}

TEST(Panels, GiveTheBytesOfWholeRows) {
  const auto transposed = [](const View& view) {
    return view.reshape({view.size(0), view.size(2), view.size(1)}).transpose(1, 2);
  };
  const auto copied = [&](const View& view) {
    return View::constant(view_values(transposed(view))).reshape(view.shape());
  };
  const std::vector<std::string> expected = convert_changed(copied, false);
  EXPECT_EQ(expected.size(), 10);
  EXPECT_TRUE(convert_changed(transposed, true) == expected);
}

}  // namespace
}  // namespace togguf::test
