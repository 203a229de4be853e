// What we store: checkpoints and models.

#include <deque>

#include "checkpoint/record_file.h"
#include "data/features/feature_encoder.h"
#include "data/formats/line_parser.h"
#include "server/checkpointing/shard_loader.h"
#include "tests/fuzz/target.h"
#include "train/model/cpu/network.h"
#include "train/model/model_file.h"
#include "train/run_state.h"

namespace shardwell::fuzz {
namespace {

constexpr std::size_t kChecksumSize = sizeof(std::uint64_t);

/// Writes a file of blocks with their index, and sets each checksum right. Otherwise no mutation
/// would get past those.
wire::PartChecksum write_blocks(const std::string& name, const std::string& blocks_text,
                                const std::string& index_text) {
  const wire::Bytes content = as_bytes(blocks_text);
  std::vector<checkpoint::BlockInfo> blocks = checkpoint::decode_index(as_bytes(index_text), name);
  for (checkpoint::BlockInfo& block : blocks) {
    if (block.offset > content.size() || block.bytes > content.size() - block.offset) continue;
    block.checksum = checkpoint::checksum_of(std::span(content).subspan(block.offset, block.bytes));
  }
  const wire::Bytes index = checkpoint::encode_index(blocks);
  scratch_file("checkpoint/" + name, blocks_text + as_text(index));
  return {content.size() + index.size(), content.size(), checkpoint::checksum_of(index)};
}

constexpr std::size_t kFuzzedLayers = 2;

/// The parts are a manifest, and then the blocks and the index of ps 0's part and of its layers.
checkpoint::Path write_sealed(checkpoint::FileSystem& files,
                              const std::vector<std::string>& parts) {
  wire::Bytes sealed = as_bytes(parts[0]);
  wire::BinaryWriter(sealed).write(checkpoint::checksum_of(as_bytes(parts[0])));
  checkpoint::Path path = scratch_file("checkpoint/manifest", as_text(sealed)).parent_path();
  checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);

  manifest.parts = {write_blocks("part-0", parts[1], parts[2])};
  if (!manifest.chains.empty()) {
    manifest.chains.resize(1);
    std::vector<wire::LayerInfo>& chain = manifest.chains.front();
    chain.resize(std::min(chain.size(), kFuzzedLayers));
    for (std::size_t i = 0; i < chain.size(); ++i) {
      chain[i].file = "rows-" + std::to_string(i);
      chain[i].seal = write_blocks(chain[i].file, parts[3 + 2 * i], parts[4 + 2 * i]);
    }
  }
  remove(checkpoint::manifest_path(path));
  checkpoint::write_manifest(files, path, manifest);
  return path;
}

void feed_checkpoint(std::string_view input) {
  checkpoint::PosixFileSystem files;
  const checkpoint::Path path = write_sealed(files, parts_of(input, 3 + 2 * kFuzzedLayers));
  const checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);
  static_cast<void>(train::run_state_in(as_bytes(manifest.remembered)));

  store::MemoryBudget budget{~std::uint64_t{0}};
  std::deque<store::PageBuffer> memory;
  server::ServedVariables variables;
  for (const auto& [spec, progress, first_config] : manifest.variables) {
    if (spec.size() > 1U << 16U) return;  // It is sound, but slow.
    if (spec.is_table) {
      variables.push_back({spec.config, store::TableShard(spec, 0, budget)});
    } else {
      const store::ShardLayout layout(store::Placement{{0, spec.size()}}, 0);
      std::byte* const data = memory.emplace_back(layout.bytes()).data();
      variables.push_back({spec.config, store::DenseShard(spec, layout, data, 0, false)});
    }
  }
  server::load_shards(files, path, {}, variables);
}

std::vector<std::string> checkpoint_seeds() {
  std::vector<std::string> seeds;
  checkpoint::PosixFileSystem files;
  for (const checkpoint::Path name :
       {"format-1/library/00000001-step-3", "format-1/train/00000001-step-10",
        "format-2/library/00000012-step-12"}) {
    const std::string manifest = sample(checkpoint::manifest_path(name));
    const checkpoint::Manifest stored = checkpoint::read_manifest(files, SHARDWELL_SAMPLES / name);
    std::vector parts{manifest.substr(0, manifest.size() - kChecksumSize)};
    const auto add = [&](const checkpoint::Path& file, const wire::PartChecksum& seal) {
      parts.push_back(sample(file).substr(0, seal.index_offset));
      parts.push_back(sample(file).substr(seal.index_offset));
    };
    add(checkpoint::part_path(name, 0), stored.parts[0]);
    for (std::size_t i = 0; !stored.chains.empty() && i < kFuzzedLayers; ++i)
      add(name / stored.chains[0].at(i).file, stored.chains[0].at(i).seal);
    seeds.push_back(joined(parts));
  }
  return seeds;
}

checkpoint::Manifest with_two_records() {
  const checkpoint::StoredRecord record{std::make_shared<const std::string>("record"), 1, 2};
  checkpoint::Manifest manifest;
  manifest.record_queues = {{.name = "q", .spec = {}, .count = 2, .records = {record, record}}};
  return manifest;
}

void feed_records(std::string_view input) {
  checkpoint::PosixFileSystem files;
  const checkpoint::Path path = scratch_file("queues/records", input).parent_path();
  checkpoint::read_records(
      files, path, with_two_records(),
      [](std::size_t /*queue*/, const checkpoint::StoredRecord& record) {
        expect(*record.bytes == "record" && record.source == 1 && record.holders == 2,
               "a damaged record is refused");
      });
}

std::vector<std::string> records_seeds() {
  checkpoint::PosixFileSystem files;
  const checkpoint::Path path = scratch_file("queues/records", "");
  remove(path);
  checkpoint::write_records(files, path.parent_path(), with_two_records());
  const auto file = files.open(path);
  wire::Bytes bytes(file->size());
  file->read(0, bytes);
  return {as_text(bytes)};
}

/// The parts are a model's header, its tensors, and lines for a live `predict`.
void feed_model(std::string_view input) {
  std::vector<std::string> parts = parts_of(input, 4);
  parts[0].append(-parts[0].size() % sizeof(std::uint64_t), ' ');
  wire::Bytes size;
  wire::BinaryWriter(size).write(std::uint64_t{parts[0].size()});
  const train::StoredModel model(scratch_file("model", as_text(size) + parts[0] + parts[1]));

  const auto& [encoding, architecture, logit_offset, threshold] = model.facts();
  data::LineParser parser(encoding.schema, {});
  data::FeatureEncoder encoder(encoding);
  data::Batch batch;
  for (const std::string& line : std::span(parts).subspan(2)) {
    try {
      if (data::Row row; parser.parse(line, 1, row)) encoder.append(row, batch);
    } catch (const data::BadRow& /*gets_an_error_line*/) {  // NOLINT(bugprone-empty-catch)
    }
  }
  if (batch.size == 0) return;
  train::Network network(architecture);
  if (architecture.has_wide_table()) model.wide_table().lookup(batch.ids, network.wide_rows(batch));
  if (architecture.has_embeddings())
    model.embeddings().lookup(batch.ids, network.embeddings(batch));
  const train::Matrix& outputs = network.forward(model.layers(), batch);
  const std::size_t classes = encoding.target.classes.size();
  expect(static_cast<std::size_t>(outputs.cols()) ==
             (encoding.target.task == data::TaskKind::multiclass ? classes : 1),
         "a model has an output for each class");
}

std::vector<std::string> model_seeds() {
  std::vector<std::string> seeds;
  for (const std::string name : {"wide-deep", "linear", "mlp"}) {
    const std::string model = sample("model-1/" + name + ".safetensors");
    const std::string rows = sample("model-1/" + name + ".in");
    const auto size = wire::BinaryReader(as_bytes(model)).next<std::uint64_t>();
    const std::size_t second = rows.find('\n') + 1;
    seeds.push_back(joined({model.substr(sizeof size, size), model.substr(sizeof size + size),
                            rows.substr(0, second - 1),
                            rows.substr(second, rows.find('\n', second) - second)}));
  }
  return seeds;
}

}  // namespace

const Target kCheckpoint{"checkpoint", feed_checkpoint, checkpoint_seeds};
const Target kRecords{"records", feed_records, records_seeds};
const Target kModel{"model", feed_model, model_seeds};

}  // namespace shardwell::fuzz
