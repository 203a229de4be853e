// Users' data, from the file to a batch.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/training_data.h"
#include "tests/fuzz/target.h"

namespace shardwell::fuzz {
namespace {

using namespace std::string_literals;

void read_every_row(const data::DataOptions& choices) {
  const data::TrainingData training_data =
      data::load_training_data(choices, 0, {data::random_token(), [] {}}, [](std::string_view) {});
  const std::string stored = to_json(training_data.encoding);
  expect(to_json(data::encoding_from_json(stored)) == stored, "an encoding reads as it is written");

  const auto is_finite = [](float value) { return std::isfinite(value); };
  const auto is_label = [&, classes = training_data.encoding.target.classes.size()](float label) {
    return classes == 0 ? is_finite(label) : label >= 0 && label < static_cast<float>(classes);
  };
  for (const auto& dataset : training_data.wholes) {
    std::vector<std::uint64_t> rows(dataset->rows());
    std::iota(rows.begin(), rows.end(), 0);
    data::Batch batch;
    dataset->gather(rows, batch);
    expect(batch.size == rows.size() && batch.labels.size() == rows.size(), "every row comes");
    expect(std::ranges::all_of(batch.labels, is_label), "each label is one of the task's");
    expect(std::ranges::all_of(batch.features, is_finite) &&
               std::ranges::all_of(batch.values, is_finite),
           "inputs are finite");
  }
}

/// The parts are the training data, the validation data, and anything for `--skip-bad-rows`.
void feed_text(std::string_view input, const std::string& extension) {
  const std::vector<std::string> parts = parts_of(input, 3);
  data::DataOptions choices;
  choices.train = {scratch_file("train" + extension, parts[0])};
  if (!parts[1].empty()) choices.validation = {scratch_file("validation" + extension, parts[1])};
  choices.skips_bad_rows = !parts[2].empty();
  read_every_row(choices);
}

std::vector<std::string> csv_seeds() {
  return {sample("format-1/customers.csv"),
          joined({"a,b,label\n1,x,yes\n2.5,\"y,\"\"z\"\"\",no\n", "b,a,label\nx,?,no\n", "skip"}),
          "\xEF\xBB\xBFsep=;\r\nprice;town;sold\r\n1,5;Z\xC3\xBCrich;1\r\n2,25;\"a\nb\";0\r\n",
          "1\t2\t0.5\n3\tNA\t1.25\n-1e3\t7\t9.125\n",
          "when,tags,note,y\n13/01/2024 3:04 PM,a|b,to be it,0\n\"May 3, 2024\",c|d,or not,1\n"};
}

std::vector<std::string> json_seeds() {
  return {R"({"x": 1.5, "tags": [1, 2], "when": "2024-05-03", "y": true})"
          "\n"
          R"({"x": "2", "tags": [], "y": false})"
          "\n"};
}

std::vector<std::string> libsvm_seeds() {
  return {"+1 1:0.5 7:1 # a comment\n-1 2:1e-3 4000000000:2\n-1\n",
          joined({"0 qid:1 0:1\n1 qid:1 1:1\n2 qid:2 2:1\n", "1 5:1\r\n", "skip"}),
          "1:0.5 0:3:1 1:7:0.5\n0:2 0:4:1\n"};
}

void feed_idx(std::string_view input) {
  const std::vector<std::string> parts = parts_of(input, 4);
  const auto folder = scratch_file("idx/train-images-idx3-ubyte", parts[0]).parent_path();
  scratch_file("idx/train-labels-idx1-ubyte", parts[1]);
  scratch_file("idx/t10k-images-idx3-ubyte", parts[2].empty() ? parts[0] : parts[2]);
  scratch_file("idx/t10k-labels-idx1-ubyte", parts[3].empty() ? parts[1] : parts[3]);
  data::DataOptions choices;
  choices.train = {folder};
  read_every_row(choices);
}

std::vector<std::string> idx_seeds() {
  const std::string labels = "\0\0\x08\1\0\0\0\2\0\1"s;
  return {joined({"\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\2pqrstuvw"s, labels}),
          joined({"\0\0\x0D\2\0\0\0\2\0\0\0\1\x3F\x80\0\0\xC0\x20\0\0"s, labels,
                  "\0\0\x0B\2\0\0\0\1\0\0\0\1\0\7"s, "\0\0\x0C\1\0\0\0\1\0\0\0\1"s})};
}

}  // namespace

const Target kCsv{"csv", [](std::string_view input) { feed_text(input, ".csv"); }, csv_seeds};
const Target kJson{"json", [](std::string_view input) { feed_text(input, ".jsonl"); }, json_seeds};
const Target kLibsvm{"libsvm", [](std::string_view input) { feed_text(input, ".svm"); },
                     libsvm_seeds};
const Target kIdx{"idx", feed_idx, idx_seeds};

}  // namespace shardwell::fuzz
