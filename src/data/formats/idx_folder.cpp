#include "data/formats/idx_folder.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "data/features/label_vocabulary.h"
#include "data/formats/idx_file.h"
#include "data/io/data_files.h"

namespace shardwell::data {
namespace {

namespace fs = std::filesystem;

class IdxDataset final : public Dataset {
 public:
  IdxDataset(const fs::path& images, const fs::path& labels) : images_(images) {
    const IdxFile file(labels);
    if (file.width() != 1) bad_input(labels, "labels must be one number for each image");
    if (file.items() != images_.items()) {
      bad_input(labels, fmt::format("{} labels, but {} has {} images", file.items(),
                                    images.filename().string(), images_.items()));
    }
    labels_.resize(file.items());
    for (std::uint64_t row = 0; row < labels_.size(); ++row) {
      float& label = labels_[row];
      file.read(row, 1, {&label, 1});
      if (label < 0 || label >= static_cast<float>(kMaxClasses) || label != std::floor(label)) {
        bad_input(labels, fmt::format("label {} is {}, and not a class from 0 to {}", row + 1,
                                      label, kMaxClasses - 1));
      }
    }
  }

  [[nodiscard]] std::uint64_t rows() const override { return labels_.size(); }
  [[nodiscard]] float label(std::uint64_t row) const override { return labels_[row]; }
  [[nodiscard]] std::uint64_t digest() const override {
    return XXH3_64bits_withSeed(labels_.data(), labels_.size() * sizeof(float), images_.digest());
  }
  [[nodiscard]] std::size_t features() const { return images_.width(); }
  [[nodiscard]] float divisor() const { return images_.holds_bytes() ? 255 : 1; }
  [[nodiscard]] std::size_t classes() const {
    return static_cast<std::size_t>(std::ranges::max(labels_)) + 1;
  }

  void gather(std::span<const std::uint64_t> rows, Batch& batch) override {
    constexpr std::size_t kAhead = 4;
    batch.size = rows.size();
    batch.features.resize(rows.size() * features());
    batch.labels.resize(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (i + kAhead < rows.size()) images_.prefetch(rows[i + kAhead]);
      images_.read(rows[i], divisor(),
                   std::span(batch.features).subspan(i * features(), features()));
      batch.labels[i] = labels_[rows[i]];
    }
  }

 private:
  IdxFile images_;
  std::vector<float> labels_;
};

/// The folder's files by a name in one spelling. A plain file hides its own gzip.
std::map<std::string, fs::path> list_files(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) bad_input(folder, error.message());
  std::map<std::string, fs::path> files;
  for (const fs::directory_entry& entry : entries) {
    std::string name = entry.path().filename().string();
    if (name.starts_with('.') || entry.is_directory(error)) continue;
    std::ranges::transform(name, name.begin(), [](unsigned char c) {
      return static_cast<char>(c == '.' || c == '_' ? '-' : std::tolower(c));
    });
    const bool packed = name.ends_with("-gz");
    if (packed) name.resize(name.size() - 3);
    if (!packed || !files.contains(name)) files[name] = entry.path();
  }
  return files;
}

std::optional<fs::path> find(const std::map<std::string, fs::path>& files,
                             std::span<const std::string_view> splits, std::string_view kind) {
  std::optional<fs::path> found;
  for (const auto& [name, path] : files) {
    for (const std::string_view split : splits) {
      if (name.find(fmt::format("{}-{}-idx", split, kind)) == std::string::npos) continue;
      if (found) {
        bad_input(path.parent_path(),
                  fmt::format("both {} and {} could be the {} {}. Keep one data set in a folder",
                              found->filename().string(), path.filename().string(), split, kind));
      }
      found = path;
    }
  }
  return found;
}

std::unique_ptr<IdxDataset> read_pair(const fs::path& folder,
                                      const std::vector<std::string_view>& splits, bool required) {
  const auto files = list_files(folder);
  const auto images = find(files, splits, "images");
  const auto labels = find(files, splits, "labels");
  if (!images && !labels && !required) return nullptr;
  if (!images || !labels) {
    bad_input(folder, fmt::format("the file {}-{}-ubyte, plain or .gz, is missing", splits.front(),
                                  images ? "labels-idx1" : "images-idx3"));
  }
  return std::make_unique<IdxDataset>(*images, *labels);
}

}  // namespace

bool holds_idx_files(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error) &&
         std::ranges::any_of(list_files(path), [](const auto& file) {
           return file.first.find("-images-idx") != std::string::npos ||
                  file.first.find("-labels-idx") != std::string::npos;
         });
}

fs::path images_to_predict(const fs::path& folder) {
  const auto files = list_files(folder);
  auto images = find(files, std::array<std::string_view, 2>{"t10k", "test"}, "images");
  if (!images) images = find(files, std::array<std::string_view, 1>{"train"}, "images");
  if (!images) bad_input(folder, "the file t10k-images-idx3-ubyte, plain or .gz, is missing");
  return *images;
}

IdxFolder read_idx_folder(const fs::path& folder) {
  auto validation = read_pair(folder, {"t10k", "test"}, false);
  auto train = read_pair(folder, {"train"}, true);
  const std::size_t features = train->features();
  const std::size_t classes = train->classes();
  const float divisor = train->divisor();
  if (classes < 2) bad_input(folder, "every training label is 0, so there is nothing to learn");
  if (validation && (validation->features() != features || validation->divisor() != divisor)) {
    bad_input(folder, fmt::format("the training images ({} values each) and the test images ({}) "
                                  "differ in size or type",
                                  features, validation->features()));
  }
  if (validation && validation->classes() > classes) {
    bad_input(folder, fmt::format("the test labels go up to {}, but the training labels only to {}",
                                  validation->classes() - 1, classes - 1));
  }

  FeatureEncoding encoding{
      {FileFormat::idx, std::vector(features, Column{"", ColumnKind::number})}};
  encoding.schema.columns.push_back({"", ColumnKind::label});
  encoding.scales.assign(features, {.deviation = divisor});
  encoding.target.task = classes == 2 ? TaskKind::binary : TaskKind::multiclass;
  for (std::size_t i = 0; i < classes; ++i) encoding.target.classes.push_back(std::to_string(i));
  return {std::move(train), std::move(validation), std::move(encoding)};
}

}  // namespace shardwell::data
